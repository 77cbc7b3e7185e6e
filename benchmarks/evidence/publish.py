"""Writes the accuracy page's table and plot, and the file of cases, from the saved predictions.

    python -m benchmarks.evidence.publish [--local] [--set-widths]

The local cases stay as they are in the file, unless --local reads those of `make accuracy`.
"""

import argparse
import json
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence

from simmodel.results.uncertainty import SIDES, Widths, bundled_widths

from .cases import (
    CASES_FILE,
    LOCAL_PREFIX,
    STALLED_SET,
    Case,
    by_unit,
    read_cases,
    setting_units,
    write_cases,
)
from .catalogue import SETS
from .judging import BUILD
from .local_cases import TITLES, saved_cases
from .plot import plot_cases
from .widths import fitted_widths, save_widths

DOCS = CASES_FILE.parent
ORIGINS = {
    "measured": "your runs (`fitted`), probes (`calibrated`), logs (`logged`) or you (`stated`)",
    "datasheet": "a GPU's `datasheet`, for matrix products, transformers and NCCL",
    "borrowed": "the reference machine (`borrowed`); any other roofline or a plugin (`assumed`)",
    "uncalibrated": "the bandwidth and latency of an `uncalibrated` network alone",
    "per_doubling": "*growth*, for one doubling",
    "per_doubling_of_logs": "*growth* of a time from logs, for one doubling",
}
LEAST_COVERAGE, MOST_COVERAGE = 0.90, 0.99


def table(headings, rows, left=1):
    rule = ["---"] * left + ["--:"] * (len(headings) - left)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (headings, rule, *rows))


def fill(page, name, text):
    before, mark, rest = page.read_text().partition(f"<!-- table: {name} -->\n")
    page.write_text(f"{before}{mark}{text}\n{rest[rest.index('<!-- end -->') :]}")
    print(text, end="\n\n")


def median_size(errors):
    sizes = [abs(error) for error in errors if error is not None]
    return f"{statistics.median(sizes):.1%}" if sizes else ""


def coverage(cases: Sequence[Case], widths: Widths) -> float:
    return statistics.fmean(case.is_inside(widths) for case in cases)


def median_interval(cases: Sequence[Case], widths: Widths) -> str:
    low, high = map(statistics.median, zip(*(case.ends(widths) for case in cases), strict=True))
    return f"{low:.2f} to {high:.2f}"


def set_row(words, baseline, cases, widths, setting):
    roles = {case.unit in setting for case in cases}
    mark = " §" if roles == {True} else " †" if True in roles else ""
    return (
        *words,
        f"{len(cases):,}",
        f"**{median_size(case.error for case in cases)}**",
        baseline and f"{median_size(case.baseline_error for case in cases)} ({baseline})",
        median_interval(cases, widths),
        f"{coverage(cases, widths):.0%}{mark}",
    )


def overview(cases, widths):
    described = {
        name: (
            each.title + (" ‡" if each.caveat else ""),
            each.known,
            each.predicted,
            each.baseline,
        )
        for name, each in SETS.items()
    } | {LOCAL_PREFIX + name: (*own, "") for name, own in TITLES.items()}
    setting = setting_units(cases)
    rows = [
        set_row((f"`{name}`: {title}", known, predicted), baseline, listed, widths, setting)
        for name, (title, known, predicted, baseline) in described.items()
        if (listed := [case for case in cases if case.set == name])
    ]
    headings = "set", "given", "predicted", "runs", "error", "baseline", "interval", "held"
    return table(headings, rows, left=3)


def caveats():
    names = defaultdict(list)
    for name, each in SETS.items():
        names[each.caveat].append(f"`{name}`")
    return "\n".join(f"- {', '.join(own)}: {text}" for text, own in names.items() if text)


def coverage_table(cases, widths):
    setting = setting_units(cases)
    with_stalls = [case for case in cases if case.unit not in setting]
    judging = [case for case in with_stalls if case.set != STALLED_SET]
    parts = {
        f"that judge the widths, without `{STALLED_SET}`": judging,
        f"the same, with `{STALLED_SET}`": with_stalls,
        "that set the widths": [case for case in cases if case.unit in setting],
        "all": cases,
    }
    rows = []
    for name, own in parts.items():
        units = [coverage(each, widths) for each in by_unit(own).values()]
        shares = f"{coverage(own, widths):.1%}", f"{statistics.fmean(units):.1%}"
        rows.append((name, len(units), f"{len(own):,}", *shares, median_interval(own, widths)))
    headings = "sets and groups", "number", "runs", "held", "mean over the sets", "median interval"
    return table(headings, rows), coverage(judging, widths)


def widths_table(widths):
    rows = [
        (words, *(f"{math.exp(sign * widths[side][name]):.2f}" for side, sign in SIDES.items()))
        for name, words in ORIGINS.items()
    ]
    return table(("costs from", "lower factor", "upper factor"), rows)


def current_cases(with_local: bool) -> list[Case]:
    """Return the file's cases, in which each set that has been run again is replaced."""
    fresh = list(saved_cases()) if with_local else []
    for name in SETS:
        if (saved := BUILD / name / "runs.json").exists():
            fresh += (Case.of_run(name, run) for run in json.loads(saved.read_text()))
    replaced = {case.set for case in fresh}
    cases = fresh + [case for case in read_cases() if case.set not in replaced]
    names = [*SETS, *(LOCAL_PREFIX + name for name in TITLES)]
    return [case for name in names for case in cases if case.set == name]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--local", action="store_true", help="read the runs in build/accuracy")
    parser.add_argument("--set-widths", action="store_true", help="set the intervals' widths anew")
    given = parser.parse_args()
    write_cases(current_cases(given.local), bundled_widths())
    cases = read_cases()  # as rounded, so that the file alone gives the same page and widths
    widths = fitted_widths(cases) if given.set_widths else bundled_widths()
    if given.set_widths:
        save_widths(widths)
    write_cases(cases, widths)
    fill(DOCS / "accuracy.md", "evidence", overview(cases, widths))
    fill(DOCS / "accuracy.md", "caveats", caveats())
    text, held = coverage_table(cases, widths)
    fill(DOCS / "accuracy.md", "intervals", text)
    fill(DOCS / "intervals.md", "widths", widths_table(widths))
    plot_cases(cases, DOCS.parent / "images" / "evidence.png")
    if not LEAST_COVERAGE <= held <= MOST_COVERAGE:
        sys.exit(f"The intervals held {held:.1%} of the judging runs, and should hold 90% to 99%.")


if __name__ == "__main__":
    main()
