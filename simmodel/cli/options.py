"""Arguments and flags that several commands share.

What the shell offers for an argument, after `simmodel --install-completion`.

The keys that say how to read a data file, as the flags of `shape`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..spec.errors import InputError
from ..spec.yaml_files import parse_yaml


def _with_files(names: Iterable[str], incomplete: str) -> list[str]:
    """The shell offers files by itself only where it is offered nothing else."""
    if not (matching := [name for name in names if name.startswith(incomplete)]):
        return []
    here = [path for path in Path().iterdir() if path.suffix in (".yaml", ".yml") or path.is_dir()]
    return matching + sorted(
        path.name + os.sep * path.is_dir() for path in here if path.name[0] != "."
    )


def scenarios(incomplete: str) -> list[str]:
    from ..spec.bundled import bundled_files

    return _with_files(bundled_files("scenario"), incomplete)


def clusters(incomplete: str) -> list[str]:
    from ..spec.bundled import bundled_files

    return _with_files(["local", *bundled_files("cluster")], incomplete)


def starters() -> list[str]:
    from ..spec.bundled import bundled_files

    return list(bundled_files("starter"))


def executors() -> list[str]:
    from importlib import metadata

    return sorted(metadata.entry_points(group="simmodel.executors").names)


def keys(incomplete: str) -> list[str]:
    """Dotted keys, down to the next level that has not been typed."""
    from ..spec.json_schema import keys_of, sections_in
    from ..spec.scenario import Scenario

    offered = {"option="} | {
        path + key.name + (f"{key.form.step}." if key.form.sections else "=")
        for path, section in sections_in(Scenario)
        for key in keys_of(section)
        if incomplete.startswith(path)
    }
    found = sorted(key for key in offered if key.startswith(incomplete))
    # The shell would end a lone offer with a space.
    if len(found) == 1 and found[0].endswith(".") and found[0] != incomplete:
        return keys(found[0])
    return [key for key in found if key != incomplete]


_SCENARIO_HELP = "A scenario file, or a bundled name from `simmodel list`."

Scenario = Annotated[
    str,
    Argument(
        metavar="SCENARIO",
        help=_SCENARIO_HELP,
        autocompletion=scenarios,
        show_default=False,
    ),
]
Scenarios = Annotated[
    list[str],
    Argument(
        metavar="SCENARIO...",
        help=_SCENARIO_HELP,
        autocompletion=scenarios,
        show_default=False,
    ),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key, such as strategy.workers=8.",
        autocompletion=keys,
    ),
]
Vary = Annotated[
    list[str] | None,
    Option(
        "--vary",
        metavar="KEY=V1,V2",
        help="Take each value in turn. 2..64x2 is a range.",
        autocompletion=keys,
    ),
]
Cluster = Annotated[
    str | None,
    Option(
        "--cluster",
        metavar="CLUSTER",
        help="A cluster file or bundled name to use instead.",
        autocompletion=clusters,
    ),
]
Executor = Annotated[
    str | None,
    Option(
        "--executor",
        metavar="NAME",
        help="threads (the default) or mpi.",
        autocompletion=executors,
    ),
]
Testbed = Annotated[
    bool, Option("--testbed", help="Use the scenario's own network, built on this machine.")
]
Force = Annotated[bool, Option("--force", help="Replace what is already saved there.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document, and nothing else.")]
OutFolder = Annotated[
    Path | None, Option("--out", metavar="DIR", help="Save result.json, and any model.npz.")
]
OutFile = Annotated[
    Path, Option("--out", metavar="FILE", help="The cluster file to write.", show_default=False)
]


def _column(word: str) -> int | str:
    return int(word) if re.fullmatch("[0-9]{1,9}", word) else word


def _listed(text: str) -> list[int | str]:
    return [_column(word.strip()) for word in text.strip("[ ]").split(",")]


def _columns(text: str) -> Any:
    """From `row=a,column=b` or `modes=1,2,3,value=4`, or from YAML as in a scenario."""
    if "=" not in text:
        return parse_yaml(text, "--columns")[0]
    parts = (part.partition("=") for part in re.split(r",(?=\s*\w+\s*=)", text))
    lists = {key.strip(): _listed(value) for key, _, value in parts}
    return {key: each[0] if len(each) == 1 else each for key, each in lists.items()}


def read_flags(columns: str | None, label: str | None, ignore: list[str] | None) -> dict[str, Any]:
    return {
        "columns": None if columns is None else _columns(columns),
        "label": None if label is None else _column(label),
        "ignore": _listed(",".join(ignore)) if ignore else None,
    }


def _as_flag(advice: re.Match[str]) -> str:
    key, value = advice[1], advice[2].strip("{[]}").replace(": ", "=").replace(", ", ",")
    if key == "header":
        return "--header" if value == "true" else "--no-header"
    return f"--{key} {value}"


def with_flags(error: InputError) -> InputError:
    """The same refusal, with a flag wherever it names a key."""
    problem = re.sub(r"`(format|columns|label|ignore|header): ([^`]+)`", _as_flag, error.problem)
    problem = problem.replace("`columns`", "--columns")
    key = [str(part) for part in error.key if part != "workload"]
    return InputError(
        problem, where=error.where or " ".join([f"--{key[0]}", *key[1:]] if key else ())
    )
