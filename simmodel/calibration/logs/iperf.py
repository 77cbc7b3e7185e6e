"""iperf3, as text, as JSON, or as a stream of JSON events."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...spec.errors import InputError
from .runs import JobShape, Row, Run
from .tables import Table

TITLE = re.compile(r".{0,80}?(?:Connecting to host|Accepted connection from) (\S+), port \d+$")
"""`--timestamps` and `--title` put any text before each line."""

_DOCUMENT = re.compile(
    r'^\{\s*(?:"(?:start|end)"\s*:|"event": ?"\w+", ?"data"|"data": ?\{.*"event")', re.MULTILINE
)
_TOTAL = re.compile(
    r"(\[[RT]X-\w\])? +[\d.]+-[\d.]+ +sec +\S+ \w+ +"
    r"(\d+(?:\.\d+)?) ([KMGT]?)(bits|Bytes)/sec\s.*receiver$"
)
_PACED = Run("iperf3", library="tcp", unused="it sent at a set rate, as under -u or -b")
_SIZE_BYTES = 10**9
"""What a run happened to move is no message size, so repeats meet at this one."""


def _stream(host: str, totals: Sequence[tuple[int, float]], parts: Sequence[float] = ()) -> Run:
    """`totals` has the line and the bytes per second of each direction."""
    rows = [Row(line, _SIZE_BYTES, _SIZE_BYTES / rate) for line, rate in totals if 1 < rate < 1e15]
    spread = np.percentile(abs(np.array(parts) / totals[0][1] - 1), 95) if rows and parts else 0
    job = JobShape(1 if re.fullmatch(r"(::ffff:)?127\..*|localhost|::1", host) else 2, 2)
    return Run("iperf3", "stream", rows, job=job, library="tcp", spread=float(spread))


def read(table: Table) -> Run:
    """The last total of a direction is the sum over its streams."""
    if table.find(r".*\bDatagrams\b"):
        return _PACED
    title, totals = TITLE.match(table.lines[0]), {}
    assert title is not None
    for line, text in enumerate(table.lines, table.first_line):
        if text.endswith("receiver") and (total := _TOTAL.search(text[-200:])):
            direction, number, prefix, unit = total.groups()
            power = " KMGT".index(prefix or " ")
            rate = float(number) * (1000**power / 8 if unit == "bits" else 1024**power)
            totals[direction] = line, rate
    return _stream(title[1], list(totals.values()))


def _of_report(report: Mapping[str, Any], line: int) -> Run:
    """Its round trips are smoothed, and queue behind the stream itself, so they are no latency."""
    start, end = report["start"], report.get("end", {})
    settings = start.get("test_start", {})
    if settings.get("protocol") == "UDP" or start.get("target_bitrate"):
        return _PACED
    if "sum_received" not in end:
        return _stream("", [])
    totals = [end[key] for key in ("sum_received", "sum_received_bidir_reverse") if key in end]
    parts = [each["sum"] for each in report.get("intervals", ()) if not each["sum"].get("omitted")]
    return _stream(
        str(start["connected"][0]["remote_host"]),
        [(line, total["bits_per_second"] / 8) for total in totals],
        [part["bits_per_second"] / 8 for part in parts],
    )


def read_json(text: str, file: str) -> Iterator[tuple[Run, int]]:
    """`--logfile` appends, so a file may hold many reports. Each run comes with its line."""
    reports, line, begin, end = dict[int, Any](), 1, 0, 0
    try:
        while found := _DOCUMENT.search(text, end):
            line, begin = line + text.count("\n", begin, found.start()), found.start()
            document, end = json.JSONDecoder().raw_decode(text, begin)
            match document.get("event"):
                case None:
                    reports[line] = document
                case "start":
                    reports[line] = {"start": document["data"], "intervals": []}
                case "interval" if reports:
                    reports[next(reversed(reports))]["intervals"].append(document["data"])
                case "end" if reports:
                    reports[next(reversed(reports))].setdefault("end", document["data"])
        for line, report in reports.items():
            yield _of_report(report, line), line
    except json.JSONDecodeError as error:
        problem = f"iperf3's JSON is damaged or cut short: {error.msg}"
        raise InputError(problem, where=f"{file}:{error.lineno}") from None
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        problem = f"this is not a report as iperf3 writes it ({error})"
        raise InputError(problem, where=f"{file}:{line}") from None
