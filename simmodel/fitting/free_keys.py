"""The keys that a fit may change: their starting values, and the range that each accepts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..calibration.run_table import MeasuredRun
from ..cost.accelerators import resolve_profile
from ..spec.amounts import Amount, value_at, value_in
from ..spec.errors import InputError, Key, dotted
from ..spec.fit_summary import MAX_FREE_KEYS
from ..spec.loading import ScenarioDraft
from ..spec.scenario import Scenario

_FLAG = "--free"
_SECTIONS = ("cluster", "workload", "strategy")
_REACH, _BISECTIONS = math.log(1e6), 16
_SMOOTH_COUNT = 1000
"""From here on, a key that takes whole numbers changes finely enough to be fitted."""


@dataclass(frozen=True)
class FreeKey:
    """A key's value is its `start` times e to the power of the point's coordinate."""

    name: str
    start: Amount
    is_whole: bool = False
    lowest: float = -_REACH
    highest: float = _REACH

    def at(self, coordinate: float) -> Amount:
        return self.start.times(math.exp(coordinate))

    def clip(self, number: float) -> float:
        """Return the nearest number that the key accepts, from zero to infinity."""
        least = self.at(self.lowest).number if self.lowest > -_REACH else 0.0
        most = self.at(self.highest).number if self.highest < _REACH else math.inf
        return min(max(number, least), most)

    def written(self, coordinate: float, digits: int = 12) -> str | float:
        amount = self.at(coordinate)
        return round(amount.number) if self.is_whole else amount.written(digits)


def with_values(
    draft: ScenarioDraft, keys: Sequence[FreeKey], point: Iterable[float], digits: int = 12
) -> ScenarioDraft:
    values = {key.name: key.written(at, digits) for key, at in zip(keys, point, strict=True)}
    return draft.changed(values, _FLAG)


def free_keys(
    names: str | Iterable[str], draft: ScenarioDraft, runs: Sequence[MeasuredRun]
) -> list[FreeKey]:
    """Return the keys with these names, each of which may be several separated by commas."""
    listed = ",".join([names] if isinstance(names, str) else map(str, names)).lower()
    wanted = list(dict.fromkeys(filter(None, map(str.strip, listed.split(",")))))
    if not 0 < len(wanted) <= MAX_FREE_KEYS:
        problem = f"name 1 to {MAX_FREE_KEYS} keys to fit, such as cluster.network.bandwidth"
        raise InputError(problem, where=_FLAG)
    columns = {column for run in runs for column in run.settings}
    for name in wanted:
        if column := next((c for c in columns if f"{name}.".startswith(f"{c}.")), None):
            problem = f"{name} cannot be fitted, because the table's column {column} sets it"
            raise InputError(problem, where=_FLAG)
    return [_with_range(_starting(name, draft), draft) for name in wanted]


def _starting(name: str, draft: ScenarioDraft) -> FreeKey:
    """Return a key at its value as the scenario writes it, or else at its default."""
    if name.partition(".")[0] not in _SECTIONS:
        workload = draft.document.value["workload"]
        meant = f"workload.let.{name}" if name in (workload.get("let") or ()) else None
        hint = f"did you mean '{meant}'?" if meant else "a key starts with " + ", ".join(_SECTIONS)
        raise InputError(f"cannot fit '{name}'; {hint}", where=_FLAG)
    try:
        path, value = value_in(scenario := draft.load().scenario, name)
    except InputError as error:
        raise InputError(error.problem, where=_FLAG) from None
    with suppress(InputError):
        value = value_at(draft.document.value, name)[1]
    if value is None:
        value = _from_profile(scenario, path)
    if (start := Amount.of(value)) is None:
        found = "has no value" if value is None else f"is {value!r:.60}"
        hint = "give it a number to start from"
        if isinstance(value, str | dict | list):
            hint = "name a key that holds one number, such as a name under `let` in a formula"
        raise InputError(f"{dotted(path)} {found}; {hint}", where=_FLAG)
    if not start.number:
        problem = f"{name} is zero, and a fit scales its starting value; set it to a rough guess"
        raise InputError(problem, where=_FLAG)
    return FreeKey(name, start)


def _from_profile(scenario: Scenario, path: Key) -> object:
    """Return the profile's value for an accelerator's key, unless stating it replaces others."""
    match path:
        case ("cluster", "nodes", int(group), "accelerator", str(key)):
            if written := scenario.cluster.nodes[group].accelerator:
                profile = resolve_profile(written, path[:-1])
                stated = written.model_copy(update={key: getattr(profile, key, None)})
                if resolve_profile(stated, path[:-1]) == profile:
                    return profile.model_dump(mode="json").get(key)
    return None


def _with_range(key: FreeKey, draft: ScenarioDraft) -> FreeKey:
    """Find out by trial whether the key takes whole numbers only, and its least and greatest."""

    def accepts(coordinate: float) -> bool:
        try:
            with_values(draft, [key], [coordinate]).load()
        except InputError:
            return False
        return True

    def limit(beyond: float) -> float:
        if accepts(beyond):
            return beyond
        within = 0.0
        for _ in range(_BISECTIONS):
            middle = (within + beyond) / 2
            within, beyond = (middle, beyond) if accepts(middle) else (within, middle)
        return within

    if not (accepts(1e-3) or accepts(-1e-3)):
        key = replace(key, is_whole=True)
        if key.start.number < _SMOOTH_COUNT or not accepts(1e-3):
            problem = f"{key.name} does not change smoothly, so it cannot be fitted; "
            raise InputError(problem + "compare its values with `validate --vary`", where=_FLAG)
    return replace(key, lowest=limit(-_REACH), highest=limit(_REACH))
