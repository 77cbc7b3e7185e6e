"""Branch and bound: a choice is simulated only while its lower bounds leave it a chance.

Simulations go in waves whose make-up depends on no clock and on no number of cores, so that a plan
is the same every time.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ..cost.hockney import spread
from ..spec.errors import InputError
from ..spec.studies import Goal
from ..spec.study_results import Constraint, Row
from .points import Bounded, Judge, Point, too_large_here
from .study_runner import Desk

RUNNERS_UP = 3
_FIRST_WAVE, _LARGEST_WAVE = 2, 128
_PATIENCE, _GRACE_SECONDS = 2, 1.0
"""Under an allowance, a simulation may take so many times its foreseen effort, and so much more."""

Score: TypeAlias = tuple[float, float, float, float]


@dataclass(eq=False)
class Choice:
    """Until it is simulated, its seconds and cost are the lower bounds."""

    point: Point
    row: Row
    effort_seconds: float
    overflow: float
    is_slow: bool = False
    notes: tuple[str, ...] = ()
    given_up: bool = False
    """Its simulation began, and would have been too long for the allowance."""

    @property
    def seconds(self) -> float:
        return (self.row.total_seconds if self.done else self.row.least_seconds) or 0.0

    @property
    def cost(self) -> float:
        price = self.row.price_per_hour
        return math.inf if price is None else price * self.seconds / 3600

    @property
    def done(self) -> bool:
        return self.row.status == "ok"

    @property
    def shortfall(self) -> float:
        return self.point.needed.shortfall if self.point.needed else 0.0

    @property
    def tier(self) -> int:
        """Quick simulations go first, since what they find may rule out the long ones."""
        return max(0, math.ceil(math.log10(self.effort_seconds)))


class Search:
    def __init__(self, desk: Desk, goal: Goal) -> None:
        self._desk, self.goal = desk, goal
        self.choices: list[Choice] = []
        self.priced = False
        """Whether choices are weighed by cost. Where only time is asked for, all need a price."""

    def add(self, points: Sequence[Point]) -> None:
        """A goal that involves cost refuses a cluster whose prices are given only in part."""
        bounds = dict(self._desk.each("bounded", Judge.bound, points, _killed))
        for number, point in enumerate(points):
            each = bounds[number]
            self.choices.append(
                Choice(point, each.row, each.effort_seconds, each.overflow, each.is_slow)
            )
        known = [c.row.price_per_hour is not None for c in self.choices if c.row.nodes]
        if self.goal.minimize != "cost" and not self.goal.budget:
            self.priced = bool(known) and all(known)
            return
        self.priced = any(known)
        if unpriced := [bounds[n] for n in range(len(points)) if bounds[n].unpriced]:
            raise InputError(str(max(unpriced, key=lambda each: each.row.nodes or 0).unpriced))

    def spending(self, choice: Choice) -> float:
        """Without prices, nodes × time stands for cost."""
        return choice.cost if self.priced else (choice.row.nodes or 0) * choice.seconds

    def excess(self, choice: Choice) -> dict[Constraint, float]:
        """For each limit that it misses, its own figure over the limit."""
        ratios: dict[Constraint, float] = {"target": 1 + choice.shortfall}
        if self.goal.deadline:
            ratios["deadline"] = choice.seconds / self.goal.deadline
        if self.goal.budget:
            ratios["budget"] = choice.cost / self.goal.budget
        return {limit: ratio for limit, ratio in ratios.items() if ratio > 1 + 1e-12}

    def feasible(self, choice: Choice) -> bool:
        return not self.excess(choice) and (self.goal.minimize != "cost" or choice.cost < math.inf)

    def score(self, choice: Choice) -> Score:
        """Lower is better, and it rises with seconds and cost, so bounds on those bound it.

        Whatever is feasible comes before all that is not, and of that the closest comes first.
        """
        measures = choice.seconds, self.spending(choice)
        first, second = measures[:: -1 if self.goal.minimize == "cost" else 1]
        over = [ratio for limit, ratio in self.excess(choice).items() if limit != "target"]
        worst = max(over, default=1.0) if first < math.inf else math.inf
        return choice.shortfall, worst, _rounded(first), _rounded(second)

    def ranked(self) -> list[Choice]:
        return sorted((choice for choice in self.choices if choice.done), key=self.score)

    def frontier(self, among: Sequence[Choice] | None = None) -> list[Choice]:
        def measures(choice: Choice) -> tuple[float, float]:
            return _rounded(choice.seconds), _rounded(self.spending(choice))

        kept, cheapest = [], math.inf
        for choice in sorted(self.ranked() if among is None else among, key=measures):
            if measures(choice)[1] < cheapest and not choice.shortfall:
                kept.append(choice)
                cheapest = measures(choice)[1]
        return kept

    def _open(self) -> list[Choice]:
        return [choice for choice in self.choices if choice.row.status == "pruned"]

    def _simulate(self, wave: Sequence[Choice], purpose: str, patience: float) -> None:
        done = sum(choice.done for choice in self.choices)
        activity = f"{purpose} after {done:,} simulations,"
        points = [
            replace(
                each.point,
                patience_seconds=patience * each.effort_seconds + _GRACE_SECONDS,
                what_ifs=False,
            )
            for each in wave
        ]
        for number, row, notes in self._desk.simulated(points, activity):
            choice = wave[number]
            bounds = choice.row.least_seconds, choice.row.least_cost
            choice.row = replace(row, least_seconds=bounds[0], least_cost=bounds[1])
            choice.notes, choice.given_up = notes, row.status == "pruned"

    def _in_waves(
        self,
        purpose: str,
        hopeful: Callable[[], list[Choice]],
        picked: Callable[[list[Choice], int], list[Choice]],
        allowance_seconds: float = math.inf,
    ) -> float:
        """Gives the effort that it spent."""
        size, tier, spent = _FIRST_WAVE, 0, 0.0
        patience = _PATIENCE if allowance_seconds < math.inf else math.inf

        def affordable(choice: Choice) -> bool:
            too_long = choice.given_up and patience < math.inf
            return not too_long and spent + choice.effort_seconds <= allowance_seconds

        while left := list(filter(affordable, hopeful())):
            if (lowest := min(choice.tier for choice in left)) != tier:
                size, tier = _FIRST_WAVE, lowest
            wave = []
            for choice in filter(affordable, picked([c for c in left if c.tier == tier], size)):
                wave.append(choice)
                spent += choice.effort_seconds
            self._simulate(wave, purpose, patience)
            size = min(2 * size, _LARGEST_WAVE)
        return spent

    def _most_promising(self, choices: list[Choice], count: int) -> list[Choice]:
        return sorted(choices, key=self.score)[:count]

    def _may_rank(self, place: int) -> list[Choice]:
        ranked, left = self.ranked(), self._open()
        if len(ranked) <= place:
            return left
        bar = self.score(ranked[place])
        return [choice for choice in left if self.score(choice) <= bar]

    def contenders(self) -> list[Choice]:
        """Those not simulated whose bounds do not rule out that they are the best."""
        return self._may_rank(0)

    def find_best(self, among: Callable[[Choice], bool], allowance_seconds: float) -> float:
        """Or the closest. Gives the effort that it spent."""

        def hopeful() -> list[Choice]:
            return list(filter(among, self.contenders()))

        return self._in_waves("seeking the best", hopeful, self._most_promising, allowance_seconds)

    def _may_be_runners_up(self) -> list[Choice]:
        return [choice for choice in self._may_rank(RUNNERS_UP) if self.feasible(choice)]

    def _may_be_on_the_frontier(self) -> list[Choice]:
        known = self.frontier()
        times = [choice.seconds for choice in known]

        def is_beaten(choice: Choice) -> bool:
            faster = bisect.bisect_right(times, choice.seconds)
            cheapest = self.spending(known[faster - 1]) if faster else math.inf
            return cheapest <= self.spending(choice)

        return [each for each in self._open() if not (each.shortfall or is_beaten(each))]

    def _along_the_frontier(self, choices: list[Choice], count: int) -> list[Choice]:
        """Evenly, so that an allowance that runs out leaves a coarser frontier, not a shorter."""
        front = self.frontier(choices)
        return [front[number] for number in spread(len(front), count).tolist()]

    def complete(self, family: Sequence[Choice], allowance_seconds: float) -> int:
        """Finds the runners-up, the family's knee and the frontier, as far as the allowance goes.

        Gives how many choices that leaves in doubt.
        """

        def may_be_the_knee() -> list[Choice]:
            bar = min((strain(each) for each in family if each.done), default=math.inf)
            return [each for each in family if each.row.status == "pruned" and strain(each) < bar]

        def least_strained(choices: list[Choice], count: int) -> list[Choice]:
            return sorted(choices, key=strain)[:count]

        aims = (
            ("ranking the runners-up", self._may_be_runners_up, self._most_promising),
            ("seeking the knee", may_be_the_knee, least_strained),
            ("tracing the frontier", self._may_be_on_the_frontier, self._along_the_frontier),
        )
        for number, aim in enumerate(aims):
            allowance_seconds -= self._in_waves(*aim, allowance_seconds / (len(aims) - number))
        doubts = {choice for _, hopeful, _ in aims for choice in hopeful()}
        return len(doubts.difference(self.contenders()))


def strain(choice: Choice) -> float:
    """Workers × time². It is least at the knee: from there, twice the workers are under √2 times
    as fast."""
    return (choice.row.workers or 0) * choice.seconds**2


def _rounded(value: float) -> float:
    """So that figures which differ by rounding alone are a tie."""
    return float(f"{value:.11g}")


def _killed(point: Point) -> Bounded:
    return Bounded(too_large_here(point))
