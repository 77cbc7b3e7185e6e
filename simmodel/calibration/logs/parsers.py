"""Parsers for the output of four benchmark suites, each of which returns a `Run`.

The suites are the Intel MPI Benchmarks (IMB); the OSU Micro-Benchmarks for MPI, NCCL and RCCL;
nccl-tests and rccl-tests, which print the same tables; and iperf3, as text, JSON or a stream of
JSON events. A table may be mixed with anything else that the job printed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...spec.collectives import COLLECTIVES, Collective
from ...spec.errors import InputError
from .runs import DEVICE_MEMORY, HOST_MEMORY, JobShape, Row, Run, Traffic

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_INLINE_TAGS = re.compile(
    r"\x1b\[[0-9;]*m"
    rf"|\[?\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?\]?"
    rf"|[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} +\d\d? {_CLOCK} \d{{4}}"
    r"|(?:\[[\w@.,-]{1,80}\])?<std(?:out|err)>:|\[\d+\](?= )"
)
"""Colours, dates, and the tags of `mpirun --tag-output` and `mpiexec -l`. A launcher tags each
write, and nccl-tests writes a row in three parts, so they may appear anywhere in a line."""
_LINE_PREFIX = re.compile(rf"^(?:(?:[A-Z][a-z]{{2}} \d\d )?\[?{_CLOCK}\]?)?(?:\s*\d+:)?")
"""What `ts` and `srun -l` put before each line."""
_NUMBERS = re.compile(r"\d+\s+[\d.]+(?:\s|$)")
_MAX_MESSAGE_BYTES, _VALUE_RANGE = 2**46, (1e-6, 1e15)

IMB_TITLE = re.compile(r"# *Benchmarking (\S+)$")
_IMB_BANNER = re.compile(r"#.*\bMPI Benchmark(?:s| Suite) V?(\d{1,4}(?:\.\d)?)")
_IMB_MEASURES: dict[str, Collective | Traffic] = {
    "PingPong": "ping-pong",
    "PingPing": "shift",
    "Sendrecv": "shift",
    "Allreduce": "allreduce",
    "Bcast": "broadcast",
    "Reduce": "reduce",
    "Allgather": "allgather",
    "Reduce_scatter": "reduce_scatter",
    "Alltoall": "alltoall",
    "Barrier": "barrier",
}
_IMB_USES_MAX_TIME = ("Sendrecv", "Bcast", "Reduce")
"""These use the slowest rank's time, as most ranks finish early or send within a node."""
_IMB_NO_VERSION = (
    "its sizes are per rank only since IMB 2019; keep the line with the version, "
    "such as '# Intel(R) MPI Benchmarks 2021.3'"
)

OSU_TITLE = re.compile(r"(?:# *)?OSU (?:(MPI|[NR]CCL)(-\w+)? )?(.*?) ?Test\b")
_OSU_MEASURES: dict[str, Collective | Traffic] = {
    "Latency": "ping-pong",
    "Multi Latency": "ping-pong",
    "Bandwidth": "stream",
    "Bi-Directional Bandwidth": "stream",
    "Multiple Bandwidth / Message Rate": "stream",
    "Allreduce Latency": "allreduce",
    "Broadcast Latency": "broadcast",
    "Reduce Latency": "reduce",
    "Allgather Latency": "allgather",
    "Reduce_scatter Latency": "reduce_scatter",
    "All-to-All Personalized Exchange Latency": "alltoall",
    "Barrier Latency": "barrier",
}
_OSU_HEADING = r"(?:# *)?(Size\s.*|Avg Latency.*)"
_OSU_COLUMN = re.compile(r"(?:(?:Avg|Min|Max|P\d+ Tail) )?[A-Za-z]+ ?\([^()]*\)|\S+")
_OSU_BUFFER_ARGUMENTS = re.compile(r"\s(H|D|M)[HD]?\s+(H|D|M)[HD]?(?!\S)")
_OSU_MEMORIES = {"H": HOST_MEMORY, "D": DEVICE_MEMORY, "M": "managed memory"}

NCCL_TITLE = re.compile(r"# *nThreads?:? +\d+ +nGpus")
_NCCL_MEASURES: dict[str, Collective | Traffic] = {
    "all_reduce": "allreduce",
    "all_gather": "allgather",
    "reduce_scatter": "reduce_scatter",
    "alltoall": "alltoall",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "sendrecv": "shift",
}
_NCCL_PROGRAM = re.compile(rf"({'|'.join(_NCCL_MEASURES)}|alltoallv|gather|scatter|hypercube)_perf")
_NCCL_DEVICE = re.compile(r"# *Rank +(\d+) +(?:Group +(\d+))?.*?\bon +(\S+) +device")
_NCCL_BLANK_REDOP = re.compile(r"^\d+\s+\d+\s+[a-z]\w*\s(?=\s*-?\d)")
"""Older versions leave the column `redop` blank where nothing is reduced."""

IPERF_TITLE = re.compile(
    r".{0,80}?(?:Connecting to host|Accepted connection from) (\S+), port \d+$"
)
"""`--timestamps` and `--title` put any text before each line."""
_IPERF_JSON = re.compile(
    r'^\{\s*(?:"(?:start|end)"\s*:|"event": ?"\w+", ?"data"|"data": ?\{.*"event")', re.MULTILINE
)
_IPERF_TOTAL = re.compile(
    r"(\[[RT]X-\w\])? +[\d.]+-[\d.]+ +sec +\S+ \w+ +"
    r"(\d+(?:\.\d+)?) ([KMGT]?)(bits|Bytes)/sec\s.*receiver$"
)
_IPERF_FIXED_RATE = Run("iperf3", library="tcp", unused="it sent at a fixed rate, as with -u or -b")
_IPERF_SIZE_BYTES = 10**9
"""iperf3 has no message size, so all its runs get this one and count as repeats."""


def clean_lines(text: str) -> list[str]:
    """Split a log into lines, without colours, timestamps or rank labels.

    The last line is empty, unless the job was killed in the middle of it.
    """
    lines = _INLINE_TAGS.sub("", text).replace("\N{NO-BREAK SPACE}", " ").split("\n")
    return [_LINE_PREFIX.sub("", line).strip() for line in lines]


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def _row_format(row: str) -> tuple[int, int]:
    """Return the number of values in a row, and the number of decimals in the last."""
    words = row.split()
    return len(words), len(words[-1].partition(".")[2])


@dataclass(frozen=True)
class Table:
    """The lines from one benchmark's title up to the next title."""

    file: str
    first_line: int
    lines: Sequence[str]
    ends_the_file: bool = False
    before: Sequence[str] = ()
    """The lines between the previous title and this one."""
    imb_version: float | None = None
    """The version in the last banner of the Intel MPI Benchmarks above this table."""

    def find(self, pattern: str) -> tuple[int, re.Match[str]] | None:
        """Return the index and match of the first line that starts with the pattern."""
        matches = enumerate(map(re.compile(pattern).match, self.lines))
        return next(((index, match) for index, match in matches if match), None)

    def lines_of_numbers(self) -> list[int]:
        """Return the numbers, in the file, of the lines that look like rows."""
        return [at for at, line in enumerate(self.lines, self.first_line) if _NUMBERS.match(line)]

    def column(
        self, heading: int, columns: Sequence[str], wanted: int, optional: int = 0
    ) -> tuple[list[Row], dict[int, str]]:
        """Return the rows of a column in microseconds, and why each other line was skipped.

        The last `optional` columns may be missing. The sizes start again for each data type,
        operation or root, and such rows count as repeats. A table of three columns or fewer cannot
        be told from other lines of numbers, so it ends where its sizes stop rising.
        """
        rows, skipped, last = list[Row](), dict[int, str](), -1
        sized = columns[0].lower() in ("size", "#bytes")
        for index in range(heading + 1, len(self.lines)):
            line, words = self.first_line + index, self.lines[index].split()
            if self.lines[index].startswith("# Datatype"):
                last = -1
            if not words or not re.fullmatch(r"[0-9]+" if sized else r"[0-9.,]+", words[0]):
                continue
            size = int(words[0][:20]) if sized else 0
            numeric = all(_number(word) is not None for word in words)
            complete = len(words) in (len(columns), len(columns) - optional)
            if self._is_cut_short(index):
                skipped[line] = "the log ends in the middle of this row"
            elif size <= last and not (complete and len(columns) > 3):
                skipped[line] = "it comes after the end of the table, and has no title of its own"
                last = _MAX_MESSAGE_BYTES if numeric and size < last else last
            elif not complete and not numeric:
                skipped[line] = "it has other text in place of the table's columns"
            elif not complete:
                problem = f"this row has {len(words)} values, and its heading has {len(columns)}"
                raise InputError(problem, where=f"{self.file}:{line}")
            elif value := self._value(line, last := size, words[wanted]):
                rows.append(Row(line, size, value * 1e-6))
            else:
                skipped[line] = "its value is rounded to zero"
        return rows, skipped

    def _is_cut_short(self, index: int) -> bool:
        """Return whether this is the file's unfinished last line, and lacks part of its row."""
        if not (self.ends_the_file and index == len(self.lines) - 1):
            return False
        above, row = self.lines[index - 1 : index + 1]
        return above[:1].isdigit() and _row_format(row) != _row_format(above)

    def _value(self, line: int, size: int, word: str) -> float:
        if size > _MAX_MESSAGE_BYTES:
            raise InputError(
                f"a message of {size} bytes is impossibly large", where=f"{self.file}:{line}"
            )
        value = _number(word)
        if value is None or (value and not _VALUE_RANGE[0] < value < _VALUE_RANGE[1]):
            problem = f"found '{word}', expected a positive number such as 12.5"
            raise InputError(problem, where=f"{self.file}:{line}")
        return value


def _without_empty_rows(
    rows: list[Row], skipped: dict[int, str]
) -> tuple[list[Row], dict[int, str]]:
    empty = {row.line: "a call with no data returns at once" for row in rows if not row.size_bytes}
    return [row for row in rows if row.size_bytes], skipped | empty


def find_imb_version(lines: Iterable[str], earlier: float | None) -> float | None:
    """Return the version in the last IMB banner among these lines, or else `earlier`."""
    banners = [match for match in map(_IMB_BANNER.match, lines) if match]
    return float(banners[-1][1]) if banners else earlier


def _active_ranks(table: Table, count: int) -> Sequence[int]:
    """Return the ranks that took part: the job's first `count`, unless `-map` lists others."""
    if not table.find(r"# *#processes.*rank order"):
        return range(count)
    listed = (line for line in table.lines if re.fullmatch(r"#(?: +\d{1,7})+", line))
    return [int(rank) for line in listed for rank in line.split()[1:]]


def read_imb(table: Table) -> Run:
    """Parse one table of the Intel MPI Benchmarks."""
    benchmark = table.lines[0].split()[-1]
    counted = table.find(r"# *#processes *= *([1-9]\d{0,6})\b")
    waiting = table.find(r"# *\( *(\d{1,7}) additional process")
    count = int(counted[1][1]) if counted else 0
    active, measures = _active_ranks(table, count), _IMB_MEASURES.get(benchmark)
    job = JobShape(ranks=count + int(waiting[1][1] if waiting else 0) if count else None)
    run = Run(f"IMB {benchmark}", measures, job=job, active_ranks=active)
    heading = table.find(r"(#bytes\s+)?#repetitions\s.*")
    if measures is None or heading is None:
        return run
    is_ring = benchmark == "Sendrecv" and isinstance(active, range)
    if count > 2 and measures not in COLLECTIVES and not is_ring:
        return replace(run, unused="the log does not show which of its ranks share a link")
    if measures == "reduce_scatter" and table.imb_version is None:
        return replace(run, unused=_IMB_NO_VERSION)
    columns = heading[1][0].split()
    times = "t_max[usec]" if benchmark in _IMB_USES_MAX_TIME else "t_avg[usec]", "t[usec]"
    if (wanted := next((time for time in times if time in columns), None)) is None:
        return run
    rows, skipped = table.column(heading[0], columns, columns.index(wanted))
    if measures in COLLECTIVES and measures != "barrier":
        rows, skipped = _without_empty_rows(rows, skipped)
    if is_ring and "t_min[usec]" in columns:
        fastest, _ = table.column(heading[0], columns, columns.index("t_min[usec]"))
        run = replace(run, fastest_rank_rate=max((n / t for _, n, t in fastest), default=0.0))
    per_rank = measures in ("allgather", "alltoall")
    per_rank |= measures == "reduce_scatter" and (table.imb_version or 0) >= 2019
    return replace(run, rows=rows, skipped=skipped, sizes_are_per_rank=per_rank)


def _osu_buffers(table: Table, device: str) -> str:
    """Return the kind of memory that held the buffers.

    A test between two ranks names the memory at each end, and a collective names only its device.
    OSU 7.5 does not print the ends, so they may show only in a command echoed before the test.
    """
    ends = table.find(r"(?:# *)?Send Buffer on (\w)\w* .*Receive Buffer on (\w)")
    commands = [line for line in table.before if re.search(r"\bosu_[a-z]", line)]
    echoed = _OSU_BUFFER_ARGUMENTS.search(commands[-1]) if device and commands else None
    if not (found := ends[1] if ends else echoed):
        return {"": HOST_MEMORY, "-MANAGED": _OSU_MEMORIES["M"]}.get(device, DEVICE_MEMORY)
    sender, receiver = (_OSU_MEMORIES.get(end, DEVICE_MEMORY) for end in found.groups())
    return sender if sender == receiver else f"{sender} when sent and {receiver} when received"


def read_osu(table: Table) -> Run:
    """Parse one table of the OSU Micro-Benchmarks."""
    title = OSU_TITLE.match(table.lines[0])
    assert title is not None
    interface, device, benchmark = title.groups("")
    variant = (interface + device).removeprefix("MPI").lstrip("-")
    name, measures = f"OSU {variant} {benchmark}".replace("  ", " "), _OSU_MEASURES.get(benchmark)
    ranks = 2 if measures in ("ping-pong", "stream") and "Multi" not in benchmark else None
    if pairs := table.find(r"# *\[ pairs: ([1-9]\d{0,8}) \]"):
        ranks = 2 * int(pairs[1][1])
    run = Run(name, measures, job=JobShape(ranks=ranks))
    if measures is None or (heading := table.find(_OSU_HEADING)) is None:
        return run
    if "Transmit Size" in heading[1][1]:
        return replace(run, unused="its derived data type sends fewer bytes than the size")
    columns = _OSU_COLUMN.findall(heading[1][1])
    # Most ranks leave a rooted collective early, so their mean time says little.
    slowest = [at for at, column in enumerate(columns) if column.startswith("Max")]
    wanted = slowest[0] if slowest and measures in ("broadcast", "reduce") else "Size" in columns
    tails = sum("Tail" in column for column in columns)  # multi_lat prints only their headings
    rows, skipped = table.column(heading[0], columns, wanted, tails)
    if measures == "stream":  # its column has MB/s, which are bytes per microsecond
        ways = 2 if benchmark.startswith("Bi-") else 1
        rows = [Row(line, size, ways * size / value * 1e-12) for line, size, value in rows]
        rows, skipped = _without_empty_rows(rows, skipped)
    return replace(
        run,
        rows=rows,
        skipped=skipped,
        library="nccl" if interface.endswith("CCL") else "mpi",
        buffers=_osu_buffers(table, device),
        sizes_are_per_rank=measures in ("allgather", "alltoall"),
    )


def _infer_nccl_program(columns: Sequence[str], words: Sequence[str], ranks: int) -> str | None:
    """Name an older nccl-tests program from its ratio of `busbw` to `algbw`, and its columns."""
    # Where a heading appears twice, the first belongs to the out-of-place run.
    row = dict(reversed(list(zip(columns, words, strict=False))))
    try:
        factor, root = float(row["busbw"]) / float(row["algbw"]), int(row.get("root", -1))
    except (KeyError, ValueError, ZeroDivisionError):
        return None
    reduces, all_but_one = row.get("redop", "none") != "none", (ranks - 1) / ranks
    if root >= 0:
        factors = {"reduce" if reduces else "broadcast": 1.0}
    elif words.count("N/A") == 1:  # these two check their results out of place only
        factors = {"sendrecv": 1.0} if reduces else {"alltoall": all_but_one}
    else:
        factors = {"all_reduce": 2 * all_but_one, "reduce_scatter": all_but_one} if reduces else {}
    return next((name for name, each in factors.items() if abs(factor - each) < 0.01), None)


def read_nccl(table: Table) -> Run:
    """Parse one table of nccl-tests or rccl-tests."""
    devices = {match[1]: match for match in map(_NCCL_DEVICE.match, table.lines) if match}
    job = JobShape(len({each[3] for each in devices.values()}) or None, len(devices) or None)
    run = Run("nccl-tests", job=job, library="nccl")
    if table.find(r"# *size\s+count\s.*\bcputime\s"):
        return replace(run, unused="it times only the launch of each call; run it without -C")
    if len({each[2] for each in devices.values()}) > 1:
        return replace(run, unused="several groups ran at once; run it without NCCL_TESTS_SPLIT")
    if (heading := table.find(r"# *(size\s+count\s.*\btime\s.*)")) is None:
        return replace(run, unused="it has no table with the columns size, count and time")
    columns = heading[1][1].replace("timestamp", "").split()
    if "redop" in columns:
        table = replace(table, lines=[_NCCL_BLANK_REDOP.sub(r"\g<0>none ", n) for n in table.lines])
    rows, skipped = _without_empty_rows(*table.column(heading[0], columns, columns.index("time")))
    if named := _NCCL_PROGRAM.findall("\n".join([Path(table.file).name, *table.before])):
        program = named[-1]
    else:
        last = table.lines[rows[-1].line - table.first_line] if rows else ""
        program = _infer_nccl_program(columns, last.split(), job.ranks or 1)
    if program is None and rows:
        return replace(
            run, unused="it does not say what it ran; put its *_perf name in the file name"
        )
    name = f"nccl-tests {program or ''}".strip()
    return replace(run, name=name, measures=_NCCL_MEASURES.get(program), rows=rows, skipped=skipped)


def _iperf_run(host: str, totals: Sequence[tuple[int, float]], parts: Sequence[float] = ()) -> Run:
    """Return a run from `totals`, which has the line and bytes per second of each direction."""
    rows = [
        Row(line, _IPERF_SIZE_BYTES, _IPERF_SIZE_BYTES / rate)
        for line, rate in totals
        if 1 < rate < 1e15
    ]
    spread = np.percentile(abs(np.array(parts) / totals[0][1] - 1), 95) if rows and parts else 0
    job = JobShape(1 if re.fullmatch(r"(::ffff:)?127\..*|localhost|::1", host) else 2, 2)
    return Run("iperf3", "stream", rows, job=job, library="tcp", spread=float(spread))


def read_iperf(table: Table) -> Run:
    """Parse iperf3's text. The last total of each direction is the sum over its streams."""
    if table.find(r".*\bDatagrams\b"):
        return _IPERF_FIXED_RATE
    title, totals = IPERF_TITLE.match(table.lines[0]), {}
    assert title is not None
    for line, text in enumerate(table.lines, table.first_line):
        if text.endswith("receiver") and (total := _IPERF_TOTAL.search(text[-200:])):
            direction, number, prefix, unit = total.groups()
            power = " KMGT".index(prefix or " ")
            rate = float(number) * (1000**power / 8 if unit == "bits" else 1024**power)
            totals[direction] = line, rate
    return _iperf_run(title[1], list(totals.values()))


def _iperf_report_run(report: Mapping[str, Any], line: int) -> Run:
    """Parse a JSON report. Its round trips queue behind the stream, so they are not a latency."""
    start, end = report["start"], report.get("end", {})
    settings = start.get("test_start", {})
    if settings.get("protocol") == "UDP" or start.get("target_bitrate"):
        return _IPERF_FIXED_RATE
    if "sum_received" not in end:
        return _iperf_run("", [])
    totals = [end[key] for key in ("sum_received", "sum_received_bidir_reverse") if key in end]
    parts = [each["sum"] for each in report.get("intervals", ()) if not each["sum"].get("omitted")]
    return _iperf_run(
        str(start["connected"][0]["remote_host"]),
        [(line, total["bits_per_second"] / 8) for total in totals],
        [part["bits_per_second"] / 8 for part in parts],
    )


def read_iperf_json(text: str, file: str) -> Iterator[tuple[Run, int]]:
    """Yield each run in iperf3's JSON with its line. `--logfile` appends, so there may be many."""
    reports, line, begin, end = dict[int, Any](), 1, 0, 0
    try:
        while found := _IPERF_JSON.search(text, end):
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
            yield _iperf_report_run(report, line), line
    except json.JSONDecodeError as error:
        problem = f"iperf3's JSON is damaged or cut short: {error.msg}"
        raise InputError(problem, where=f"{file}:{error.lineno}") from None
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        problem = f"this is not a valid iperf3 report ({error})"
        raise InputError(problem, where=f"{file}:{line}") from None
