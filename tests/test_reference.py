"""The pages that are generated from the code."""

import runpy
from pathlib import Path

import pytest
import typer

from simmodel.cli import app
from simmodel.spec.json_schema import FILES, keys_of, sections_in, workload_kinds

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("name", ["commands.md", "keys.md"])
def test_a_generated_page_is_current(name):
    current = runpy.run_path(str(DOCS / "generate.py"))["current"]
    assert (DOCS / "reference" / name).read_text() == current(name), "run `make reference`"


def test_each_workloads_section_names_all_its_keys_and_shared_ones_are_explained_once():
    page = (DOCS / "reference" / "keys.md").read_text()
    for kind, section in workload_kinds().items():
        text = page.partition(f"## Workload `{kind}`\n")[2].partition("\n## ")[0]
        assert [key.name for key in keys_of(section) if f"`{key.name}`" not in text] == [], kind
    assert page.count("\n| `header` |") == 1


def test_every_key_has_a_docstring():
    bare = {
        f"{section.__name__}.{key.name}"
        for root in FILES.values()
        for _, section in sections_in(root)
        for key in keys_of(section)
        if not key.description and key.name != "kind"
    }
    assert not bare


def test_every_command_and_flag_has_help():
    commands = typer.main.get_command(app).commands
    assert all(command.help for command in commands.values())
    assert [(n, p.name) for n, c in commands.items() for p in c.params if not p.help] == []
