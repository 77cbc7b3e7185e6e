"""Generate reference/commands.md and reference/keys.md from help texts and docstrings.

The text above the marker in each page is kept. Run `make reference`.
"""

import inspect
import re
from collections import Counter, defaultdict
from pathlib import Path

import typer

from simmodel.cli import app
from simmodel.spec.json_schema import FILES, keys_of, sections_in, workload_kinds

REFERENCE = Path(__file__).parent / "reference"
MARK = "<!-- `make reference` writes all that follows. -->"
TOPICS = {
    "init": "tutorial/first-steps.md",
    "schema": "tutorial/first-steps.md",
    "simulate": "explanation/concepts.md",
    "estimate": "explanation/cost-model.md",
    "sweep": "how-to/sweeps-and-plans.md",
    "plan": "how-to/sweeps-and-plans.md",
    "batch": "how-to/real-runs.md",
    "run": "how-to/real-runs.md",
    "report": "how-to/reports.md",
    "calibrate": "how-to/calibration.md",
    "validate": "how-to/calibration.md",
    "import-cluster": "how-to/clusters.md",
    "shape": "reference/data-files.md",
    "doctor": "how-to/accelerators.md",
}
COMMON_TO = 4
"""A flag that this many commands take, with one meaning, is explained once."""
SHARED_BY = 3
"""A key that this many kinds of workload take, with one meaning and default, is listed once."""
SHARED_HEADING = "Keys shared by several workloads"
KEY_COLUMNS = ("key", "value", "default", "meaning")


def table(headings, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, *rows)]
    lines.insert(1, " | ".join(["---"] * len(headings)))
    return "\n".join(f"| {line} |" for line in lines)


def anchor(heading):
    return "#" + re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def page_link(path):
    """Return a link from a generated page to a page of the manual, named by its title."""
    title = (REFERENCE.parent / path).read_text().partition("\n")[0].removeprefix("# ")
    return f"[{title}](../{path})"


def spelling(parameter):
    if parameter.param_type_name == "argument":
        return (parameter.metavar or parameter.name.upper()).strip("[]")
    flag = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return flag if parameter.is_flag else f"{flag} {parameter.metavar or parameter.name.upper()}"


def parameter_row(parameter):
    meaning = parameter.help or ""
    if parameter.default not in (None, False, (), []):
        meaning += f" Default: {parameter.default}."
    if parameter.multiple:
        meaning += " May be repeated."
    return f"`{spelling(parameter)}`", meaning


def command_reference():
    program = typer.main.get_command(app)
    commands = program.commands
    uses = Counter(parameter_row(p) for command in commands.values() for p in command.params)
    common = [row for row, count in uses.items() if count >= COMMON_TO]
    summaries = [
        (f"[`{name}`]({anchor(name)})", " ".join(command.help.split("\n\n")[0].split()))
        for name, command in commands.items()
    ]
    yield "## All commands"
    yield table(("command", "purpose"), summaries)
    yield table(("before any command", "meaning"), map(parameter_row, program.params))
    yield "## Flags shared by several commands"
    yield table(("argument", "meaning"), common)
    for name, command in commands.items():
        shown = [spelling(p) if p.required else f"[{spelling(p)}]" for p in command.params]
        yield f"## {name}"
        yield f"`{' '.join(['simmodel', name, *shown])}`"
        topic = f" See {page_link(TOPICS[name])}." if name in TOPICS else ""
        yield inspect.cleandoc(command.help) + topic
        if own := [row for row in map(parameter_row, command.params) if row not in common]:
            yield table(("argument", "meaning"), own)


def heading(section):
    for kind, each in workload_kinds().items():
        if each is section:
            return f"Workload `{kind}`"
    return re.sub(r"(?<=.)([A-Z])", r" \1", section.__name__.removesuffix("Spec")).capitalize()


def key_row(key):
    links = [f"[{heading(inner).lower()}]({anchor(heading(inner))})" for inner in key.form.sections]
    default = f"`{str(key.default).lower() if isinstance(key.default, bool) else key.default}`"
    return (
        f"`{key.name}`",
        key.form.words.replace("keys", ", ".join(links)),
        "required" if key.required else "" if key.default is None else default,
        key.description,
    )


def shared_workload_keys():
    """Return the table rows that several kinds of workload have in common, each with its kinds."""
    kinds_by_row = defaultdict(list)
    for kind, section in workload_kinds().items():
        for key in keys_of(section):
            kinds_by_row[key_row(key)].append(f"`{kind}`")
    return {row: kinds for row, kinds in kinds_by_row.items() if len(kinds) >= SHARED_BY}


def key_reference():
    places = defaultdict(dict)
    for kind in ("scenario", "study"):  # a scenario holds a cluster
        for path, section in sections_in(FILES[kind]):
            places[section][f"`{path[:-1]}`" if path else f"the top of a {kind} file"] = None
    shared = shared_workload_keys()
    workloads = [section for section in places if section in workload_kinds().values()]
    for section, paths in places.items():
        if section is workloads[0]:
            yield f"## {SHARED_HEADING}"
            listed = [(*row, ", ".join(kinds)) for row, kinds in shared.items()]
            yield table((*KEY_COLUMNS, "kinds"), listed)
        rows = [key_row(key) for key in keys_of(section)]
        common = [row for row in rows if section in workloads and row in shared]
        yield f"## {heading(section)}"
        summary = (section.__doc__ or "").partition("\n\n")[0]
        yield " ".join([f"At {', '.join(paths)}.", *summary.split()])
        yield table(KEY_COLUMNS, [row for row in rows if row not in common])
        if common:
            names = ", ".join(name for name, *_ in common)
            yield f"It also takes these [shared keys]({anchor(SHARED_HEADING)}): {names}."


PAGES = {"commands.md": command_reference, "keys.md": key_reference}


def current(name):
    """Return the text that the page should have, given the present source."""
    by_hand = (REFERENCE / name).read_text().partition(MARK)[0]
    return by_hand + "\n\n".join([MARK, *PAGES[name]()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (REFERENCE / page).write_text(current(page))
