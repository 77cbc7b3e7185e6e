"""A user's strategy: what all workers do in one iteration, as a list of steps.

Every worker holds a *replica*, which is a copy of the whole shared model, and its own share of the
data. The steps train on that data, and say which arrays travel between which workers.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, TypeAlias

from numpy.typing import ArrayLike, NDArray

from ..spec.plugins import StrategyPluginSpec
from ..spec.strategy import ParallelSettings, StrategySpec

Step: TypeAlias = object
"""What the methods of `Replicas` return, for `Strategy.iteration` to yield."""


class Replica:
    """One worker's copy of the shared model, as the functions of a strategy's steps get it.

    Keep all state in its arrays, because they are what a checkpoint saves.

    Example:
        >>> import numpy as np
        >>> replica = Replica(rank=0, rows=np.array([[1.0, 3.0]]), buffers={})
        >>> replica.rows /= 2
        >>> replica.rows
        array([[0.5, 1.5]])
    """

    __slots__ = ("_rows", "buffers", "rank")

    def __init__(self, rank: int, rows: NDArray[Any], buffers: dict[str, NDArray[Any]]) -> None:
        self.rank, self._rows, self.buffers = rank, rows, buffers
        """An array for each name in `Strategy.buffers`. Each starts as a copy of `rows`."""

    @property
    def rows(self) -> NDArray[Any]:
        """The shared model, as rows × width. Assigning to it copies the values in."""
        return self._rows

    @rows.setter
    def rows(self, values: ArrayLike) -> None:
        self._rows[...] = values


class Replicas(ABC):
    """All workers' replicas. Its methods return steps, which every worker takes in order.

    The functions that you pass run only when there is data. A prediction from sizes charges their
    time without calling them.

    Example:
        >>> class Averaging(Strategy):
        ...     model: str = "averaging"
        ...     def iteration(self, replicas):
        ...         def divide(replica):
        ...             replica.rows[:] /= replicas.workers
        ...         for piece in replicas.pieces:
        ...             yield replicas.compute(piece)
        ...         yield replicas.allreduce(lambda replica: replica.rows)
        ...         yield replicas.apply(divide)
        >>> simmodel.plugins.load_plugin(Averaging)
        ['averaging']
        >>> simmodel.estimate("mf", overrides={"strategy.model": "averaging"}).bytes_sent > 0
        True
    """

    workers: int
    """The number of workers."""
    pieces: range
    """The pieces of each worker's data: `syncs_per_iteration` of them, or more if it needs that."""

    @abstractmethod
    def compute(self, piece: int) -> Step:
        """Return the step in which each worker trains its replica on one piece of its data."""

    @abstractmethod
    def send_receive(
        self,
        to: ArrayLike,
        merge: Callable[[Replica, NDArray[Any]], object],
        send: Callable[[Replica], NDArray[Any]] | None = None,
    ) -> Step:
        """Return the step in which worker `i` sends an array to worker `to[i]`.

        The array is the sender's rows, or else what `send` returns, which has their shape and type.
        Its receiver calls `merge` with it. No two workers may send to the same one. A worker that
        names itself sends nothing.
        """

    @abstractmethod
    def allreduce(self, select: Callable[[Replica], NDArray[Any]]) -> Step:
        """Return the step that sums what `select` returns, the rows or a buffer, over workers."""

    @abstractmethod
    def apply(self, function: Callable[[Replica], object]) -> Step:
        """Return the step in which each worker calls a function, priced as a pass over the rows."""


class Strategy(StrategyPluginSpec):
    """The base of a user's strategy. Its annotated fields are keys of a scenario's `strategy`.

    The trained model is the mean of the replicas.

    Example:
        >>> import numpy as np
        >>> def average(replica, received):
        ...     replica.rows[:] = (replica.rows + received) / 2
        >>> class RingGossip(Strategy):
        ...     model: str = "ring-gossip"
        ...     def iteration(self, replicas):
        ...         for piece in replicas.pieces:
        ...             yield replicas.compute(piece)
        ...             yield replicas.send_receive(np.roll(range(replicas.workers), -1), average)
        >>> simmodel.plugins.load_plugin(RingGossip)
        ['ring-gossip']
        >>> simmodel.simulate("mf", overrides={"strategy.model": "ring-gossip"}).fits
        True
    """

    combines: ClassVar[Literal["mean", "sum"]] = "mean"
    """What the workers' changes come to once the replicas agree. Under `mean`, each trains as if it
    were alone, which only suits models that can be averaged. Under `sum`, each changes its replica
    as a worker of model C does, which suits every workload."""
    buffers: ClassVar[tuple[str, ...]] = ()
    """The names of further arrays that each replica keeps."""

    @abstractmethod
    def iteration(self, replicas: Replicas) -> Iterable[Step]:
        """Yield the steps of one iteration. It must compute on each piece once."""

    @classmethod
    def _problem(cls) -> str | None:
        combines: object = cls.combines
        if combines not in ("mean", "sum"):
            return f'combines is {combines!r:.60}, expected "mean" or "sum"'
        buffers: object = cls.buffers
        if not (isinstance(buffers, tuple | list) and all(isinstance(n, str) for n in buffers)):
            return f'buffers is {buffers!r:.60}, expected a tuple of names: ("previous",)'
        # A plugin never shares a transformer, so it may give a transformer's keys its own meaning.
        reserved = StrategySpec.model_fields.keys() - ParallelSettings.model_fields.keys()
        for key in cls.model_fields.keys() - {"model"}:
            if key.lower() in reserved:
                return f"{key} is a built-in key of `strategy`; give it another name"
        return None
