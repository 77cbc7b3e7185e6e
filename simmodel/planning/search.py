"""Branch and bound: a choice is simulated only if its lower bounds do not rule it out.

Simulations run in waves that depend neither on a clock nor on the number of cores, so that a plan
is the same every time.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from ..cost.primitives import evenly_spaced
from ..spec.errors import InputError
from ..spec.studies import Goal
from ..spec.study_results import Constraint, currencies
from .points import Choice, Point, PointEvaluator, out_of_memory_row
from .study_runner import StudyRunner

RUNNERS_UP = 3
_FIRST_WAVE, _MAX_WAVE, _MAX_BATCH = 2, 128, 4
_TIMEOUT_FACTOR, _GRACE_SECONDS = 2, 1.0
"""With a time allowance, a simulation may take this multiple of its expected time, plus grace."""

_PROMISING_SECONDS, _SLOW_SECONDS = 120.0, 20.0
"""Core-seconds per option for simulations of over a second: for those that the closed form expects
to win, and then for any others that the bounds leave open."""
_MAX_ESTIMATES, _WORTHWHILE_GAIN = 12, 0.01
"""How many of an option's slow choices are estimated, of those that might gain so much."""

_EXPANDING_SECONDS, _FEW_VARIANTS, _VARIANT_SECONDS = 0.15, 4, 0.1
"""The most effort that is counted for bounding a choice's first few variants, and each further."""
_OPTIONS_SHARE = 2 / 3
_FINDING = "finding the best"

Score: TypeAlias = tuple[float, float, float, float]
_Pick: TypeAlias = Callable[[list[Choice], int], list[Choice]]
"""Returns so many of the candidates, to simulate next."""
_NO_SCORE: Score = (math.inf,) * 4


def count_of(choices: Iterable[Choice]) -> int:
    return sum(len(choice.point.variants) or 1 for choice in choices)


def _expanding_seconds(choice: Choice) -> float:
    further, effort = max(0, len(choice.point.variants) - _FEW_VARIANTS), choice.effort_seconds
    return min(effort, _EXPANDING_SECONDS) + further * min(effort, _VARIANT_SECONDS)


def _batches(points: Sequence[Point]) -> Iterator[list[Point]]:
    """Group neighbours that differ in their last key only. They mostly share their data's sizes."""
    for _, alike in itertools.groupby(points, lambda point: [*point.settings.values()][:-1]):
        while batch := list(itertools.islice(alike, _MAX_BATCH)):
            yield batch


def _bound_all(evaluator: PointEvaluator, points: Sequence[Point]) -> list[Choice]:
    return [evaluator.bound(point) for point in points]


def _killed(points: Sequence[Point]) -> list[Choice]:
    return [Choice(point, out_of_memory_row(point)) for point in points]


class Search:
    def __init__(self, runner: StudyRunner, goal: Goal, thorough: bool = False) -> None:
        self.runner, self.goal, self.thorough = runner, goal, thorough
        self.choices: list[Choice] = []
        self.priced = False
        """Whether choices are compared by cost. If the goal is time, that needs all prices."""
        self.currency: str | None = None
        self.estimates: dict[Choice, float] = {}
        """The closed form's `total_seconds` of some choices that are slow to simulate."""
        self._scores: dict[Choice, Score] = {}
        self._spent = defaultdict[str, float](float)

    @property
    def count(self) -> int:
        """The number of choices, with the variants that some stand for."""
        return count_of(self.choices)

    def add(self, points: Sequence[Point]) -> None:
        """Add choices with their bounds. A goal that involves cost refuses incomplete prices."""
        batches = list(_batches(self.runner.trained(points)))
        found = dict(self.runner.map("bounding the choices:", _bound_all, batches, _killed))
        added = [choice for number in range(len(batches)) for choice in found[number]]
        self.choices += added
        was_priced = self.priced
        self._check_prices(added)
        if self.priced != was_priced:
            self._scores.clear()

    def _check_prices(self, added: Sequence[Choice]) -> None:
        known = [c.row.price_per_hour is not None for c in self.choices if c.row.nodes]
        stated = currencies(choice.row for choice in self.choices)
        self.currency = stated[0] if len(stated) == 1 else None
        if self.goal.minimize != "cost" and not self.goal.budget:
            self.priced = bool(known) and all(known) and len(stated) < 2
            return
        if len(stated) > 1:
            problem = f"costs in {' and '.join(stated)} cannot be compared; "
            problem += "state the prices of all clusters in one currency"
            raise InputError(problem, where=self.runner.evaluator.study.place_of_cost_goal())
        self.priced = any(known)
        if unpriced := [choice for choice in added if choice.unpriced]:
            raise InputError(str(max(unpriced, key=lambda each: each.row.nodes or 0).unpriced))

    def spending(self, choice: Choice) -> float:
        """Return the cost, or nodes × time if there are no prices."""
        return choice.cost if self.priced else (choice.row.nodes or 0) * choice.seconds

    def excess(self, choice: Choice) -> dict[Constraint, float]:
        """Return the ratio of the choice's value to the limit, for each limit that it exceeds."""
        ratios: dict[Constraint, float] = {"target": 1 + choice.shortfall}
        if self.goal.deadline:
            ratios["deadline"] = choice.needed_seconds(self.goal) / self.goal.deadline
        if self.goal.budget:
            ratios["budget"] = choice.cost / self.goal.budget
        return {limit: ratio for limit, ratio in ratios.items() if ratio > 1 + 1e-12}

    def feasible(self, choice: Choice) -> bool:
        return not self.excess(choice) and (self.goal.minimize != "cost" or choice.cost < math.inf)

    def score(self, choice: Choice) -> Score:
        """Return a sort key: feasible choices come first, and then the nearest misses.

        The key rises with seconds and cost, so lower bounds on those also bound the key.
        """
        if choice not in self._scores:
            self._scores[choice] = self._score(choice)
        return self._scores[choice]

    def score_if(self, choice: Choice, seconds: float) -> Score:
        """Return the key that an unsimulated choice would have if it took this long."""
        return self._score(replace(choice, row=replace(choice.row, least_seconds=seconds)))

    def _score(self, choice: Choice) -> Score:
        first, second = choice.seconds, self.spending(choice)
        if self.goal.minimize == "cost":
            first, second = second, first
        over = [ratio for limit, ratio in self.excess(choice).items() if limit != "target"]
        worst = max(over, default=1.0) if first < math.inf else math.inf
        return choice.shortfall, worst, _rounded(first), _rounded(second)

    def ranked(self) -> list[Choice]:
        return sorted((choice for choice in self.choices if choice.done), key=self.score)

    def by_promise(self) -> list[Choice]:
        """Return the choices that are valid and fit, by their simulations or else their bounds."""
        return sorted([*self.ranked(), *self._unsimulated()], key=self.score)

    def frontier(self, among: Sequence[Choice] | None = None) -> list[Choice]:
        def measures(choice: Choice) -> tuple[float, float]:
            return _rounded(choice.seconds), _rounded(self.spending(choice))

        kept, cheapest = [], math.inf
        for choice in sorted(self.ranked() if among is None else among, key=measures):
            if measures(choice)[1] < cheapest and not choice.shortfall:
                kept.append(choice)
                cheapest = measures(choice)[1]
        return kept

    def _unsimulated(self) -> list[Choice]:
        return [choice for choice in self.choices if choice.row.status == "pruned"]

    def expand(self, choices: Sequence[Choice]) -> None:
        """Replace choices that stand for several variants by those, each with its own bound."""
        gone = set(choices)
        self.choices = [choice for choice in self.choices if choice not in gone]
        self.add([Point(each, option=c.point.option) for c in choices for each in c.point.variants])

    def _simulate(self, wave: Sequence[Choice], purpose: str, timeout_factor: float) -> None:
        done = sum(choice.done for choice in self.choices)
        activity = f"{purpose} ({done:,} simulated so far):"
        points = []
        for choice in wave:
            timeout = timeout_factor * choice.effort_seconds + _GRACE_SECONDS
            points.append(replace(choice.point, timeout_seconds=timeout, what_ifs=False))
        for number, row, notes in self.runner.simulated(points, activity):
            choice = wave[number]
            bounds = choice.row.least_seconds, choice.row.least_cost
            choice.row = replace(row, least_seconds=bounds[0], least_cost=bounds[1])
            choice.notes, choice.timed_out = notes, row.status == "pruned"
            self._scores.pop(choice, None)

    def _simulate_in_waves(
        self,
        purpose: str,
        candidates: Callable[[], list[Choice]],
        pick: _Pick,
        allowance_seconds: float = math.inf,
        interrupts: bool = True,
        by_tier: bool = True,
    ) -> float:
        """Simulate candidates until none is left or affordable, and return the effort spent."""
        size, tier, spent = _FIRST_WAVE, 0, 0.0
        timeout_factor = (
            _TIMEOUT_FACTOR if interrupts and allowance_seconds < math.inf else math.inf
        )

        def affordable(choice: Choice) -> bool:
            too_long = choice.timed_out and timeout_factor < math.inf
            return not too_long and spent + choice.effort_seconds <= allowance_seconds

        while left := list(filter(affordable, candidates())):
            if by_tier and (lowest := min(choice.tier for choice in left)) != tier:
                size, tier = _FIRST_WAVE, lowest
            picked, wave = pick([c for c in left if c.tier == tier or not by_tier], size), []
            # Their own bounds may put the variants behind others, so they are picked anew.
            groups = [choice for choice in picked if choice.point.variants]
            for choice in filter(affordable, groups or picked):
                wave.append(choice)
                spent += _expanding_seconds(choice) if groups else choice.effort_seconds
            if groups:
                self.expand(wave)
            else:
                self._simulate(wave, purpose, timeout_factor)
                size = min(2 * size, _MAX_WAVE)
        return spent

    def _most_promising(self, choices: list[Choice], count: int) -> list[Choice]:
        return sorted(choices, key=self.score)[:count]

    def _most_promising_of_each(self, choices: list[Choice], count: int) -> list[Choice]:
        """Take the options in turn, since a simulation rules out choices of its own option only."""
        seen, turns = Counter[str](), []
        for choice in sorted(choices, key=self.score):
            turns.append((seen[choice.point.option], choice))
            seen[choice.point.option] += 1
        return [choice for _, choice in sorted(turns, key=lambda turn: turn[0])[:count]]

    def _may_rank(self, place: int) -> list[Choice]:
        ranked, left = self.ranked(), self._unsimulated()
        if len(ranked) <= place:
            return left
        threshold = self.score(ranked[place])
        return [choice for choice in left if self.score(choice) <= threshold]

    def _to_beat(self, by_option: bool) -> Callable[[Choice], Score]:
        """Return a function for the best score so far: of a choice's own option, or of all."""
        best = {c.point.option if by_option else "": self.score(c) for c in self.ranked()[::-1]}
        return lambda choice: best.get(choice.point.option if by_option else "", _NO_SCORE)

    def contenders(self, by_option: bool = False) -> list[Choice]:
        """Return the unsimulated choices that may be the best, or the best of their option."""
        to_beat = self._to_beat(by_option)
        return [choice for choice in self._unsimulated() if self.score(choice) <= to_beat(choice)]

    def find_best(self) -> None:
        """Find the best choice, or the closest if none is feasible, however long that takes."""
        self._simulate_in_waves(_FINDING, self.contenders, self._most_promising)

    def find_best_in_time(self, by_option: bool) -> None:
        """Find the best choice, or that of each option, but limit the slow simulations.

        Any `contenders` that remain would take too long.
        """
        contenders = partial(self.contenders, by_option)
        pick = self._most_promising_of_each if by_option else self._most_promising
        options = len({choice.point.option for choice in self.choices}) if by_option else 1

        def simulate(
            among: Callable[[], list[Choice]], pick: _Pick, account: str, seconds: float
        ) -> None:
            left = math.inf if self.thorough else options * seconds - self._spent[account]
            self._spent[account] += self._simulate_in_waves(_FINDING, among, pick, left, False)

        def estimated_score(choice: Choice) -> Score:
            return self.score_if(choice, self.estimates[choice])

        def expected_to_win() -> list[Choice]:
            to_beat = self._to_beat(by_option)
            return [
                c for c in contenders() if c in self.estimates and estimated_score(c) < to_beat(c)
            ]

        def best_estimated(choices: list[Choice], count: int) -> list[Choice]:
            return sorted(choices, key=estimated_score)[:_FIRST_WAVE]

        simulate(lambda: [each for each in contenders() if not each.tier], pick, "quick", math.inf)
        self._estimate(by_option, pick, _MAX_ESTIMATES * options)
        simulate(expected_to_win, best_estimated, "promising", _PROMISING_SECONDS)
        simulate(contenders, pick, "slow", _SLOW_SECONDS)
        # An answer needs one simulation, however slow.
        while unanswered := [c for c in contenders() if self._to_beat(by_option)(c) == _NO_SCORE]:
            quickest = min(unanswered, key=lambda choice: choice.effort_seconds)
            if quickest.point.variants:
                self.expand([quickest])
            else:
                self._simulate([quickest], _FINDING, math.inf)

    def _estimate(self, by_option: bool, pick: _Pick, count: int) -> None:
        """Estimate the most promising contenders, unless they could gain next to nothing."""
        to_beat, margin = self._to_beat(by_option), 1 + _WORTHWHILE_GAIN
        while True:
            contenders = self.contenders(by_option)
            worthwhile = [
                c for c in contenders if self.score_if(c, margin * c.seconds) < to_beat(c)
            ]
            picked = [choice for choice in pick(worthwhile, count) if choice not in self.estimates]
            if not (groups := [choice for choice in picked if choice.point.variants]):
                break
            self.expand(groups)
        points = [choice.point for choice in picked]
        found = self.runner.map("estimated", PointEvaluator.estimate, points, lambda _: math.inf)
        self.estimates |= {picked[number]: seconds for number, seconds in found}

    def _may_be_runners_up(self) -> list[Choice]:
        return [choice for choice in self._may_rank(RUNNERS_UP) if self.feasible(choice)]

    def _may_be_on_the_frontier(self) -> list[Choice]:
        known = self.frontier()
        times = [choice.seconds for choice in known]

        def is_dominated(choice: Choice) -> bool:
            faster = bisect.bisect_right(times, choice.seconds)
            cheapest = self.spending(known[faster - 1]) if faster else math.inf
            return cheapest <= self.spending(choice)

        return [each for each in self._unsimulated() if not (each.shortfall or is_dominated(each))]

    def _along_the_frontier(self, choices: list[Choice], count: int) -> list[Choice]:
        """Pick evenly, so that running out of time leaves a coarser frontier, not a shorter one."""
        front = self.frontier(choices)
        return [front[number] for number in evenly_spaced(len(front), count).tolist()]

    def complete(self, family: Sequence[Choice], allowance_seconds: float) -> set[Choice]:
        """Find each option's best, the runners-up, the knee of `family` and the frontier.

        The options have an allowance of their own. Return the choices that remain undecided.
        """

        def may_be_the_knee() -> list[Choice]:
            threshold = min((_knee_score(each) for each in family if each.done), default=math.inf)
            return [
                each
                for each in family
                if each.row.status == "pruned" and _knee_score(each) < threshold
            ]

        def nearest_the_knee(choices: list[Choice], count: int) -> list[Choice]:
            return sorted(choices, key=_knee_score)[:count]

        for_options = _OPTIONS_SHARE * allowance_seconds

        def may_lead_an_option() -> list[Choice]:
            """Slow choices are left out, or one of them would take the others' time."""
            limit = for_options / len({choice.point.option for choice in self.choices})
            return [each for each in self.contenders(True) if each.effort_seconds <= limit]

        pick, purpose = self._most_promising_of_each, "comparing the options"
        self._simulate_in_waves(purpose, may_lead_an_option, pick, for_options, by_tier=False)
        stages = (
            ("ranking the runners-up", self._may_be_runners_up, self._most_promising),
            ("finding where scaling levels off", may_be_the_knee, nearest_the_knee),
            ("comparing time with cost", self._may_be_on_the_frontier, self._along_the_frontier),
        )
        for number, stage in enumerate(stages):
            allowance_seconds -= self._simulate_in_waves(
                *stage, allowance_seconds / (len(stages) - number)
            )
        return {*self.contenders(True), *(c for _, candidates, _ in stages for c in candidates())}


def _knee_score(choice: Choice) -> float:
    """Return workers × time². Past its minimum, the knee, doubling the workers gains under √2."""
    return (choice.row.workers or 0) * choice.seconds**2


def _rounded(value: float) -> float:
    """Round, so that values which differ only by floating-point error tie."""
    return float(f"{value:.11g}")
