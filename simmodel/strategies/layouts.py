"""What a family of strategies tells a plan: the layouts that are worth trying on some ranks."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from ..protocols import Kind
from ..spec.scenario import Scenario


def divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


@dataclass(frozen=True)
class Ranks:
    """The workers that a plan offers to a strategy."""

    workers: int
    per_node: int
    threads: int
    device: str
    memory_bytes: float = math.inf
    """The least that a worker has: on its device, or as its share of a node."""
    is_spread: bool = False
    """Whether the plan has chosen several nodes for them, and leaves accelerators of each idle."""


@dataclass(frozen=True)
class Layout:
    """One way to share a workload among some ranks."""

    name: str | None = None
    """The strategy in words, such as "model B". A plan reports the best layout of each name."""
    variants: tuple[dict[str, Any], ...] = ({},)
    """The dotted keys that select it. `Strategy.variants_bound` of the first holds for them all."""
    servers: int = 0
    """The nodes that it needs besides the workers'."""


class SearchSpace:
    """The layouts of one scenario. By default there is one, on the processor and without threads.

    `fixed` has the dotted keys that the user has set. A plan never changes those.
    """

    def __init__(self, scenario: Scenario, kind: Kind, fixed: Collection[str]) -> None:
        self.scenario, self.kind, self.fixed = scenario, kind, fixed

    def devices(self, accelerator: str | None) -> list[str]:
        """Return the values of `strategy.device` to try, given that for the nodes' accelerators."""
        return ["cpu"]

    def has_threads(self, device: str) -> bool:
        """Return whether more threads can make a worker faster."""
        return False

    def layouts(self, ranks: Ranks) -> Iterable[Layout]:
        """Return the layouts that can work on these ranks, the most preferred first."""
        return [Layout()]
