"""How a checkpoint records the reading of its data file.

One that records none was made when tables were read by a guess, and its file may now need a key.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..data.reading import DataFile, Purpose, read_data
from ..data.remembered import remembered
from ..spec.data_keys import READING_KEYS
from ..spec.scenario import Scenario
from ..spec.workloads import NmfSpec

READING = "the keys that read the data"


def pop_reading(workload: dict[str, Any]) -> str | None:
    """Take those keys out of a workload's, and give them as one text, even if there are none."""
    keys = {key: workload.pop(key) for key in READING_KEYS if key in workload}
    return json.dumps(keys) if "data" in workload else None


def held_as_saved(scenario: Scenario, recorded: Mapping[str, str]) -> Scenario:
    """NMF held a dense table as sparse if it took a guess, and divided its rows accordingly."""
    if READING in recorded or not isinstance(spec := scenario.workload, NmfSpec) or not spec.data:
        return scenario
    data = remembered(read_data, DataFile.of(spec), Purpose.MATRIX, key=("workload", "data"))
    has_row_names = any("a dense table, without column 1" in note for note in data.notes)
    if not has_row_names and not (spec.format == "dense" and data.dimensions[1] <= 6):
        return scenario
    return scenario.model_copy(update={"workload": spec.model_copy(update={"sparse": True})})
