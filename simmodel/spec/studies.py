"""Studies: a scenario, the keys to vary in it, and the goal of a plan.

A study comes from a file, from the flags `--set KEY=VALUE` and `--vary KEY=V1,V2…`, or from both.
The values to vary may include ranges such as 2..512x2.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from .bundled import find_file
from .errors import InputError
from .loading import (
    LoadedScenario,
    Overrides,
    Source,
    absolute_path,
    key_and_text,
    load_scenario,
    read_scenario,
    with_absolute_paths,
)
from .section import FORMAT_VERSION, Section, Version
from .study_results import Objective
from .units import Positive, Seconds, Share
from .yaml_files import Document, Origins, parse_value, read_document, to_yaml, validate_document

T = TypeVar("T")
Variations = Mapping[str, Any]

_NO_OPTION = ("none", "base")
_CLUSTER_FLAG = Origins({(): "--cluster"})
_MAX_POINTS = 100_000
_MIN_CONFIDENCE, _MAX_CONFIDENCE = 0.5, 0.999
_RANGE = re.compile(r"(\d{1,18})\.\.(\d{1,18})(?:([x+])(\d{1,18}))?(?: +([A-Za-z%][\w/]*))?")
_LIKE_A_RANGE = re.compile(r"[\d.]*\d\.\.|\d+-\d+$|\d+ ?[A-Za-z]+(/s)?\.\.\d")
_THOUSANDS = re.compile(r"(?<![\w.])[1-9]\d{0,2}(,\d{3})*,0\d\d(?![\d.])")


def parse_variations(arguments: Iterable[str]) -> dict[str, list[Any]]:
    """Parse the arguments of `--vary` into a list of values for each dotted key."""
    variations = {}
    for argument in arguments:
        key, text = key_and_text(argument, "--vary", "strategy.workers=1,2,4")
        if key in variations:
            raise InputError("this key is repeated; list its values once", where=f"--vary {key}")
        variations[key] = values_of(text, f"--vary {key}")
    return variations


def values_of(given: object, where: str) -> list[Any]:
    """Return the values to try, given text as `--vary` takes it, a collection or one value."""
    if isinstance(given, str):
        if grouped := _THOUSANDS.search(given):
            problem = f"commas separate values here, so write {grouped[0]} without them"
            raise InputError(problem, where=where)
        given = parse_value(f"[{given}]", where)
    if isinstance(given, Mapping | BaseModel) or not isinstance(given, Iterable):
        given = [given]
    expanded = [_expand_range(item, where) for item in itertools.islice(given, _MAX_POINTS + 1)]
    if not 0 < (count := sum(map(len, expanded))) <= _MAX_POINTS:
        found = f"over {_MAX_POINTS:,}" if count else "no"
        raise InputError(f"has {found} values, expected 1 to {_MAX_POINTS:,}", where=where)
    return [value for values in expanded for value in values]


def _expand_range(item: Any, where: str) -> Sequence[Any]:
    """Expand a range: 2..8 counts by one, 2..8+2 by two, and 2..8x2 doubles. A unit may follow."""
    if not isinstance(item, str) or not _LIKE_A_RANGE.match(item):
        return [item]
    if not (match := _RANGE.fullmatch(item)):
        problem = f"found {item!r}, expected a range of whole numbers such as 2..8, 2..8+2 or "
        raise InputError(problem + "2..8x2, with any unit after a space", where=where)
    numbers, unit = _range_numbers(match, where), match[5]
    return [f"{number} {unit}" for number in numbers] if unit else numbers


def _range_numbers(match: re.Match[str], where: str) -> Sequence[int]:
    item = match[0]
    first, last, step = int(match[1]), int(match[2]), int(match[4] or 1)
    multiplies = match[3] == "x"
    if first > last or step < 1 + multiplies or (multiplies and first == 0):
        raise InputError(f"the range {item} never reaches its end", where=where)
    if multiplies:
        terms = (first * step**power for power in itertools.count())
        return list(itertools.takewhile(lambda term: term <= last, terms))
    if (last - first) // step >= _MAX_POINTS:
        raise InputError(f"{item} has over {_MAX_POINTS:,} values", where=where)
    return range(first, last + 1, step)


def combinations(variations: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Return the settings of every point in the Cartesian product of the variations."""
    points = math.prod(map(len, variations.values()))
    if not 0 < points <= _MAX_POINTS:
        raise InputError(f"gives {points:,} points, expected 1 to {_MAX_POINTS:,}", where="--vary")
    return [dict(zip(variations, v, strict=True)) for v in itertools.product(*variations.values())]


def case_name(scenario: str, settings: Mapping[str, Any]) -> str:
    """Return a short name for one point, such as `lda workers=4`."""
    label = " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in settings.items())
    return f"{scenario} {label}".strip()


def _objective(value: object) -> object:
    return "seconds" if str(value).lower() == "time" else value


def _check_confidence(chance: float) -> float:
    """Below the median, a lower bound on the time would not rule a choice out."""
    if not _MIN_CONFIDENCE <= chance <= _MAX_CONFIDENCE:
        why = "; no prediction is certain" if chance > _MAX_CONFIDENCE else ""
        expected = f"{_MIN_CONFIDENCE:.0%} to {_MAX_CONFIDENCE:.1%}"
        raise ValueError(f"found {100 * chance:g}%, expected {expected}{why}")
    return chance


class Goal(Section):
    """What a plan optimizes, and its constraints."""

    minimize: Annotated[Objective, BeforeValidator(_objective)] | None = None
    """What `plan` minimizes: `seconds` (the default) or `cost`."""
    deadline: Annotated[Seconds, Field(gt=0)] | None = None
    """The time within which 90% of a choice's runs must end, given failures and jitter."""
    confidence: Annotated[Share, AfterValidator(_check_confidence)] | None = None
    """The chance of meeting the deadline that a choice needs, counting the prediction's error."""
    budget: Positive | None = None
    """The highest cost that a plan may have."""


class StudyFile(Goal):
    """The schema of a study file."""

    version: Version = FORMAT_VERSION
    """The version of the file format."""
    description: str | None = None
    """A one-line description."""
    scenario: Any
    """The scenario to study: a path relative to this file, a bundled name, or its keys."""
    cluster: Any = None
    """A cluster to use instead of the scenario's."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Dotted keys with one value for all points, as `--set` takes them."""
    vary: dict[str, Any] = Field(default_factory=dict)
    """Dotted keys to vary, each with a list of values and ranges."""


@dataclass(frozen=True)
class Study:
    """A study file merged with the command's flags."""

    scenario: Any
    cluster: Any = None
    overrides: dict[str, Any] = field(default_factory=dict)
    vary: dict[str, list[Any]] = field(default_factory=dict)
    goal: Goal = field(default_factory=Goal)
    file: Path | None = None
    places: dict[str, str] = field(default_factory=dict)
    """The file and line of each `set` or `vary` key that comes from the file."""
    origins: Origins = field(default_factory=Origins)
    """The file and line of the file's `scenario` and `cluster`, and of the keys inside them."""
    own_description: str | None = None
    goal_flags: frozenset[str] = frozenset()
    """The keys of the goal that flags have set."""

    @cached_property
    def name(self) -> str:
        if self.file or not isinstance(self.scenario, Mapping):
            return (self.file or find_file("scenario", self.scenario)).stem
        return "scenario"

    @cached_property
    def description(self) -> str | None:
        """The study file's description, or else its scenario's."""
        if self.own_description:
            return self.own_description
        with suppress(InputError):
            return self.load(self.points()[0]).scenario.description
        with suppress(InputError):
            return load_scenario(self.scenario).scenario.description
        return None

    def points(self) -> list[dict[str, Any]]:
        return combinations(self.vary)

    @cached_property
    def _kind(self) -> str | None:
        with suppress(InputError):
            return read_scenario(self.scenario, cluster=self.cluster).kind
        return None

    def _path(self, key: str, value: T) -> T | str:
        folder = self.file.parent if self.file and key in self.places else Path()
        return absolute_path(key, value, folder, self._kind if key == "workload.config" else None)

    def load(self, settings: Overrides) -> LoadedScenario:
        """Return the scenario of the point with these settings."""
        return self._loaded(settings)[1]

    def changes(self, settings: Overrides) -> dict[str, Any]:
        """Return the overrides that turn the scenario into the point with these settings."""
        return self._loaded(settings)[0]

    def _loaded(self, settings: Overrides) -> tuple[dict[str, Any], LoadedScenario]:
        changes = {key: self._path(key, v) for key, v in (self.overrides | dict(settings)).items()}
        try:
            try:
                loaded = load_scenario(self.scenario, changes, self.cluster)
            except InputError as error:
                if error.where != "--set option" or str(changes.pop("option")) not in _NO_OPTION:
                    raise
            else:
                # A varied option wins over the keys that are set for all points.
                own = loaded.scenario.options.get(str(settings.get("option")), {})
                if not (replaced := own.keys() & self.overrides.keys()):
                    return changes, replace(loaded, name=self.name)
                changes = {key: value for key, value in changes.items() if key not in replaced}
            loaded = load_scenario(self.scenario, changes, self.cluster)
            return changes, replace(loaded, name=self.name)
        except InputError as error:
            raise self.locate_error(error) from None

    def locate_error(self, error: InputError) -> InputError:
        """Point a loader's error, which blames `--set` or `--cluster`, at its real source."""
        written = {"scenario": ("scenario", *error.key), "--cluster": error.key or ("cluster",)}
        if error.where in written and (place := self.origins.of(written[error.where])):
            return InputError(error.problem, where=place, key=error.key)
        key = (error.where or "").removeprefix("--set ")
        if not key or key == error.where:
            return error
        if key not in self.places and key not in self.vary:
            is_typed = key in self.overrides  # or else a plan's search has chosen the value
            return error if is_typed else error.without_flag()
        flagged = key not in self.places
        named = () if flagged and key == ".".join(map(str, error.key)) else error.key
        return InputError(error.problem, where=self.place_of(key), key=named)

    def place_of(self, key: str) -> str:
        return self.places.get(key, f"--vary {key}")

    def place_of_cost_goal(self) -> str | None:
        """Return the flag, or the line of the file, that makes a plan compare costs."""
        key = "minimize" if self.goal.minimize == "cost" else "budget"
        if key in self.goal_flags:
            return "--minimize cost" if key == "minimize" else "--budget"
        return self.origins.of((key,))

    def to_yaml(self) -> str:
        """Return the study as a file with absolute paths, so that it works from any folder."""
        fields = {
            "version": FORMAT_VERSION,
            "scenario": with_absolute_paths(self.scenario, Path()),
            "cluster": absolute_path("cluster", self.cluster, Path()),
            "set": {key: self._path(key, value) for key, value in self.overrides.items()},
            "vary": {key: [self._path(key, v) for v in each] for key, each in self.vary.items()},
        }
        goal = self.goal.model_dump(mode="json", exclude_none=True)
        return to_yaml({key: value for key, value in fields.items() if value} | goal)


def _to_builtin(value: object) -> Any:
    return Document.given(value, "").value


def _read_study(source: Source) -> Study:
    """Read a study from its file or mapping, or make one of a scenario alone."""
    if not isinstance(source, str | Path | Mapping):
        raise InputError("a scenario or a study is a path, a bundled name or a mapping")
    path = None if isinstance(source, Mapping) else find_file("scenario", source)
    document = read_document(path) if path else Document.given(source, "study")
    if "workload" in document.value or not {"scenario", "vary"} & document.value.keys():
        return Study(_to_builtin(source))
    written, at = validate_document(StudyFile, document), document.origins.of
    folder = path.parent if path else Path()
    scenario = with_absolute_paths(written.scenario, folder)
    try:
        if not isinstance(scenario, str | Mapping):
            raise InputError("scenario takes a path, a bundled name or a mapping")
        if isinstance(scenario, str):
            find_file("scenario", scenario, folder)
    except InputError as error:
        raise InputError(error.problem, where=at(("scenario",))) from None
    places = {key: str(at((part, key))) for part in ("set", "vary") for key in vars(written)[part]}
    return Study(
        scenario,
        absolute_path("cluster", written.cluster, folder),
        written.set,
        {key: values_of(values, places[key]) for key, values in written.vary.items()},
        Goal.model_construct(None, **{key: vars(written)[key] for key in Goal.model_fields}),
        path,
        places,
        document.origins if path else Origins(),
        written.description,
    )


def _with_unit(time: object) -> object:
    """Return a time from Python as text. A flag is always text, and so still needs its unit."""
    if isinstance(time, timedelta):
        time = time.total_seconds()
    return f"{time} s" if isinstance(time, Real) and not isinstance(time, bool) else time


def _override_goal(written: Goal, flags: Mapping[str, object]) -> Goal:
    changes: dict[str, object] = {}
    for key, value in flags.items():
        if key == "deadline":
            value = _with_unit(value)
        if value is not None:
            try:
                given = validate_document(Goal, Document.given({key: value}, f"--{key}"))
            except InputError as error:
                raise InputError(error.problem, where=f"--{key}") from None
            changes[key] = vars(given)[key]
    return written.model_copy(update=changes)


def load_study(
    source: Source,
    vary: Variations | None = None,
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    **goal: object,
) -> Study:
    """Read a study or a scenario. The other arguments override what its file says."""
    if not all(isinstance(each or {}, Mapping) for each in (vary, overrides)):
        raise InputError("vary and overrides are mappings from dotted keys")
    study, fixed = _read_study(source), _to_builtin(overrides or {})
    varied = {key: _to_builtin(values_of(v, f"--vary {key}")) for key, v in (vary or {}).items()}
    if both := fixed.keys() & varied.keys():
        raise InputError("this key is also given to --set", where=f"--vary {min(both)}")

    merged = _override_goal(study.goal, goal)
    if "confidence" in goal and merged.confidence and not merged.deadline:
        where = "--confidence" if goal["confidence"] else study.origins.of(("confidence",))
        problem = "a confidence is the chance of meeting a deadline, and the plan has none"
        raise InputError(problem, where=where)

    def kept(written: dict[str, T]) -> dict[str, T]:
        return {key: v for key, v in written.items() if key not in fixed and key not in varied}

    return replace(
        study,
        cluster=study.cluster if cluster is None else _to_builtin(cluster),
        overrides=kept(study.overrides) | fixed,
        vary=kept(study.vary) | varied,
        goal=merged,
        goal_flags=frozenset(key for key, value in goal.items() if value is not None),
        places=kept(study.places),
        origins=study.origins
        if cluster is None
        else study.origins.replaced(("cluster",), _CLUSTER_FLAG),
    )
