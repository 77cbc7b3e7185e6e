"""Keeps resumed work on the generated corpus that it began with.

Saved work records the keys in which a corpus differs from the plain law, and not from the defaults,
so refitting the defaults cannot change the data under a checkpoint or a journal.
"""

from __future__ import annotations

from collections.abc import Collection

from ..spec.scenario import Scenario
from ..spec.shapes import PLAIN_LAW, CorpusShape


def corpus_shape(scenario: Scenario) -> CorpusShape | None:
    shape = getattr(scenario.workload, "shape", None)
    return shape if isinstance(shape, CorpusShape) else None


def recorded_keys(shape: CorpusShape) -> dict[str, object]:
    """The sizes, and the keys that differ from the plain law."""
    keys = shape.model_dump(mode="json", exclude_defaults=True)
    keys |= shape.model_dump(mode="json", include=set(PLAIN_LAW))
    return {key: value for key, value in keys.items() if value != PLAIN_LAW.get(key)}


def with_plain_law(scenario: Scenario, recorded: Collection[str] = ()) -> Scenario:
    """The plain law's value for each key that neither the scenario nor the saved work gives."""
    if (shape := corpus_shape(scenario)) is None:
        return scenario
    left_out = PLAIN_LAW.keys() - shape.model_fields_set - set(recorded)
    shape = shape.model_copy(update={key: PLAIN_LAW[key] for key in left_out})
    workload = scenario.workload.model_copy(update={"shape": shape})
    return scenario.model_copy(update={"workload": workload})
