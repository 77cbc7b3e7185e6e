"""`report`.

Finds and reads the saved records that a report is made of, and gives each a name.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TypeAlias

from ...spec.errors import InputError
from ...spec.files import write_text
from ...spec.outputs import check_new
from ...spec.records import read_fields, record_of
from ...spec.results import RESULT_FILE, RESULT_VERSION, Result
from ...spec.study_results import Plan, Sweep, load_rows
from ...spec.validation import Validation
from .accuracy import validation_section
from .html import Section, page
from .results import result_section
from .studies import comparison_section, plan_section, sweep_section

Record: TypeAlias = Result | Sweep | Plan | Validation
Saved: TypeAlias = str | Path | Record


def _files_in(source: Path) -> list[Path]:
    """A record's file, a folder's, or else those of the folders just inside it."""
    if not os.path.exists(source):
        raise InputError(f"there is no folder or file {source}")
    if not source.is_dir():
        return [source]
    if os.path.exists(source / RESULT_FILE):
        return [source / RESULT_FILE]
    if not (inner := sorted(source.glob(f"*/{RESULT_FILE}"))):
        problem = f"there is no {RESULT_FILE} here or just below; --out DIR saves one"
        if os.path.exists(source / "study.yaml"):
            problem = "this study is unfinished; the command that began it goes on with it"
        raise InputError(problem, where=str(source))
    return inner


def _read(path: Path) -> Record:
    """A trained model beside a result is not needed, and may be large."""
    fields = read_fields(path)
    if fields.get("kind") in ("sweep", "plan"):
        return load_rows(path)
    if "cases" in fields:
        return record_of(Validation, RESULT_VERSION, fields, path)
    return record_of(Result, RESULT_VERSION, fields, path)


def _found(sources: Sequence[Saved]) -> Iterator[tuple[str, Record]]:
    seen = set()
    for source in sources:
        if isinstance(source, Record):
            yield getattr(source, "name", "validation"), source
            continue
        for path in _files_in(Path(source)):
            if (whole := Path(os.path.abspath(path))) not in seen:
                seen.add(whole)
                yield whole.parent.name if whole.name == RESULT_FILE else whole.stem, _read(path)


def records_of(sources: Sequence[Saved]) -> dict[str, Record]:
    """One alone goes by its scenario's name, and several by those of their folders."""
    if not (found := list(_found(sources))):
        raise InputError("a report needs a folder that --out has saved")
    if len(found) == 1:
        return {getattr(found[0][1], "name", found[0][0]): found[0][1]}
    records, counts = dict[str, Record](), Counter[str]()
    for name, record in found:
        title = name
        while title in records:
            counts[name] += 1
            title = f"{name} ({counts[name] + 1})"
        records[title] = record
    return records


_MOST_IN_FULL = 12
"""Results that get a section each. It keeps the page under 10 MB."""


@dataclass(frozen=True)
class Report:
    path: Path
    answer: list[str]
    """The words with which the page opens."""

    def to_json(self) -> str:
        return json.dumps({"path": str(self.path), "answer": self.answer}, indent=1)


def report(*saved: Saved, out: str | Path, force: bool = False) -> Report:
    """Write one HTML page that needs no network.

    Each of `saved` is a result, sweep, plan or validation, or a folder that holds some.
    """
    if Path(out).suffix.lower() == ".json":
        raise InputError(f"expected a file such as report.html; found {out}", where="--out")
    check_new(out, force)
    sections = list(_sections(records_of(saved)))
    footer = f"Made by simmodel {metadata.version('simmodel')}."
    write_text(Path(out), page(sections, footer))
    return Report(Path(out), list(sections[0].answer))


def _sections(records: Mapping[str, Record]) -> Iterator[Section]:
    """Plans, sweeps and validations answer wider questions than results do, and so come first."""
    results = {title: each for title, each in records.items() if isinstance(each, Result)}
    for title, record in records.items():
        if title not in results:
            yield _section(title, record)
        if isinstance(record, Plan) and record.result:
            yield _section(f"{title}: the {'best' if record.best else 'closest'}", record.result)
    own = [_section(title, result) for title, result in [*results.items()][:_MOST_IN_FULL]]
    if len(results) > 1:
        cut = f"Only the first {len(own)} results have sections of their own."
        with _whole("the results"):
            yield comparison_section(results, [cut] * (len(own) < len(results)))
    yield from own


@contextmanager
def _whole(title: str) -> Iterator[None]:
    """A record's types are checked as it is read, but not that its parts fit together."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"its parts do not fit together, as if it had been edited ({error!r:.80})"
        raise InputError(problem, where=title) from error


def _section(title: str, record: Record) -> Section:
    with _whole(title):
        if isinstance(record, Result):
            return result_section(title, record)
        if isinstance(record, Sweep):
            return sweep_section(title, record)
        if isinstance(record, Plan):
            return plan_section(title, record)
        return validation_section(title, record)
