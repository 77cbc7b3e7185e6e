"""Predicted against measured: a validation, or results that are of one job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...spec.results import Result
from ...spec.units import counted, show_seconds
from ...spec.validation import Validation
from . import charts as draw
from .charts import hovering, seconds_cell, share_cell
from .html import Chart, Panel, Section, Table, Tile
from .results import origin

_BAND, _MOST_BARS = 0.1, 30


@dataclass(frozen=True)
class _Pair:
    name: str
    predicted: float
    measured: float

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1 if self.measured else 0.0


def _colour(pair: _Pair) -> str:
    return draw.BLUE if abs(pair.error) <= _BAND else draw.RED


def _agreement_panel(pairs: Sequence[_Pair]) -> Panel:
    unit = draw.TimeUnit.suiting(pair.measured for pair in pairs)
    measured, predicted = unit.of(p.measured for p in pairs), unit.of(p.predicted for p in pairs)
    low, high = 0.8 * min(*measured, *predicted), 1.2 * max(*measured, *predicted)
    edge = [low * (1 - _BAND), high * (1 - _BAND), high * (1 + _BAND), low * (1 + _BAND)]
    band = {"mode": "none", "fill": "toself", "fillcolor": "#e3edf8", "hoverinfo": "skip"}
    texts = (
        f"{p.name}\n{show_seconds(p.predicted)} for {show_seconds(p.measured)}: {p.error:+.1%}"
        for p in pairs
    )
    marker = {"size": 9, "color": [*map(_colour, pairs)]}
    points = {"mode": "markers", "marker": marker, "showlegend": False, **hovering(texts)}
    traces = [
        draw.line(f"within {_BAND:.0%}", [low, high, high, low], edge, draw.PALE, **band),
        draw.guide("exact", [low, high], [low, high]),
        draw.line("cases", measured, predicted, draw.BLUE, **points),
    ]
    layout = {
        "xaxis": draw.wide_axis(f"measured ({unit.name})", [low, high]),
        "yaxis": draw.wide_axis(f"predicted ({unit.name})", [low, high]),
    }
    chart, caption = Chart(traces, layout, 360), "The time of training."
    return Panel("agreement", "Predicted against measured", caption, [chart], narrow=True)


def _errors_panel(pairs: Sequence[_Pair]) -> Panel:
    worst = sorted(pairs, key=lambda pair: -abs(pair.error))[:_MOST_BARS]
    chart = draw.ranking(
        [pair.name for pair in worst],
        [pair.error for pair in worst],
        [f"{pair.error:+.1%}" for pair in worst],
        [*map(_colour, worst)],
    )
    caption = f"The {len(worst)} worst of {len(pairs):,}. " * (len(pairs) > len(worst))
    caption += "An error above zero is a prediction that was too long."
    return Panel("errors", "Errors", caption, [chart], narrow=True)


def validation_section(title: str, validation: Validation) -> Section:
    cases = validation.cases
    pairs = [_Pair(case.name, case.predicted_seconds, case.measured_seconds) for case in cases]
    worst = max(cases, key=lambda case: abs(case.error))
    answer = [
        f"Predictions are off by {validation.median_error:.1%} at the median, and by "
        f"{validation.worst_error:.1%} at worst.",
        f"The worst is {worst.name}: {show_seconds(worst.predicted_seconds)} predicted, and "
        f"{show_seconds(worst.measured_seconds)} measured."
        + " That is over the bound that was asked for."
        * (not validation.passed),
    ]
    answer += [
        f"{quicker} was quicker than {slower}, and was predicted to be slower."
        for quicker, slower in validation.ranking.wrong[:3]
    ]
    rows = [
        (
            case.name,
            seconds_cell(case.predicted_seconds),
            seconds_cell(case.measured_seconds),
            share_cell(case.error, "+.1%"),
            share_cell(case.noise, ".1%"),
            draw.bytes_cell(case.predicted_bytes),
            draw.bytes_cell(case.measured_bytes),
        )
        for case in cases
    ]
    headings = ("case", "predicted", "measured", "error", "noise", "bytes predicted", "bytes sent")
    panels = [
        _agreement_panel(pairs),
        _errors_panel(pairs),
        Panel("cases", "Every case", "Noise is between repeats of a run.", [Table(headings, rows)]),
    ]
    subtitle = f"A validation of {counted(len(cases), 'case')}. {origin(validation.provenance)}"
    return Section(title, subtitle, answer, [*_tiles(validation)], panels, validation.notes)


def _tiles(validation: Validation) -> Iterator[Tile]:
    yield Tile("median error", f"{validation.median_error:.1%}")
    yield Tile("worst error", f"{validation.worst_error:.1%}")
    if validation.median_noise is not None:
        yield Tile("noise between repeats", f"{validation.median_noise:.1%}")
    close = sum(abs(case.error) <= _BAND for case in validation.cases)
    yield Tile(f"within {_BAND:.0%}", f"{close} of {len(validation.cases)}")
    if held := [c.within_interval for c in validation.cases if c.within_interval is not None]:
        yield Tile("within their intervals", f"{sum(held)} of {len(held)}")
    if pairs := validation.ranking.pairs:
        yield Tile("pairs ranked rightly", f"{pairs - len(validation.ranking.wrong)} of {pairs}")


def _job(result: Result) -> tuple[object, ...]:
    """Not its costs: a prediction is usually made with a calibrated copy of the run's cluster."""
    scenario, nodes = result.scenario, len(set(result.placement))
    return scenario["workload"], scenario["strategy"], scenario["cluster"]["network"], nodes


def paired_panels(results: Mapping[str, Result]) -> tuple[list[str], list[Panel]]:
    """Sentences and panels, of each prediction whose job was also run."""
    pairs = [
        _Pair(f"{label} against {other}", prediction.seconds, run.seconds)
        for other, run in results.items()
        if run.source == "measured"
        for label, prediction in results.items()
        if prediction.source != "measured" and _job(prediction) == _job(run)
    ]
    if not pairs:
        return [], []
    worst = max(pairs, key=lambda pair: abs(pair.error))
    said = (
        f"The {'worst ' * (len(pairs) > 1)}prediction, {worst.name}, is off by {worst.error:+.1%}: "
        f"{show_seconds(worst.predicted)} for {show_seconds(worst.measured)}."
    )
    return [said], [_agreement_panel(pairs), *[_errors_panel(pairs)] * (len(pairs) > 1)]
