"""The tables of the benchmarks that fit a scenario to a few hosts, and predict it on more."""

import csv


def write_table(path, keys, runs, hosts):
    """Write the runs on these numbers of hosts. A run has a value for each key, and its seconds."""
    with path.open("w", newline="") as stream:
        rows = [[*keys, "seconds"], *(run for run in runs if run[0] in hosts)]
        csv.writer(stream).writerows(rows)
    return path


def show_values(fit):
    for each in fit.values:
        high = "any" if each.high is None else f"{each.high:.3g}"
        print(f"{each.key} = {each.value:.3g} {each.unit} ({each.low:.3g} to {high})")


def show_cases(validation, columns):
    """`columns` has the heading of each key."""
    headings = [*columns.values(), "predicted, s", "95% interval", "measured, s", "error", "noise"]
    print(f"| {' | '.join(headings)} |")
    print("|--:" * len(headings) + "|")
    for case in validation.cases:
        cells = [
            *(case.settings[key] for key in columns),
            f"{case.predicted_seconds:.2f}",
            f"{case.low_seconds:.2f} to {case.high_seconds:.2f}",
            f"{case.measured_seconds:.2f}",
            f"{case.error:+.1%}",
            "" if case.noise is None else f"{case.noise:.1%}",
        ]
        print(f"| {' | '.join(map(str, cells))} |")


def show_verdict(validation, max_error):
    verdict, worst = "meets" if validation.passed else "misses", validation.worst_error
    print(f"\nThe worst error, {worst:.1%}, {verdict} the bound of {max_error:.0%}.")
