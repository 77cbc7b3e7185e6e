"""The operations that a worker's program yields. Drivers carry them out."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from ..spec.arrays import Array
from .kernels import Kernel
from .schedule import Cargo, LibraryCall, Schedule

T = TypeVar("T")
Program: TypeAlias = Generator["Operation", Any, T]
Handle: TypeAlias = object
"""A driver's own token for a send, a receive or a spawned program."""

Way: TypeAlias = Literal["read", "write", "upload", "download"]
"""From or to a worker's disk, and to or from its device."""
PhaseName: TypeAlias = Literal["load", "train", "evaluate", "checkpoint", "collect"]
"""`collect` brings the trained model together, and is on no clock."""

ANY_SOURCE = -1
SCHEDULE_TAG = 0
"""The messages of a schedule have this tag less its stream. Programs use the tags above it."""


@dataclass(frozen=True, slots=True)
class Payload:
    """Always knows its size; holds an array only when there is real data."""

    size_bytes: int = 0
    array: Array | None = None
    times: int = 1
    """In a simulation, it may stand for this many messages in a row, of `size_bytes` in all."""
    seconds: float = 0.0
    """In a simulation, unless zero: all that it costs, once its receive is posted."""

    @classmethod
    def of(cls, array: Array) -> Payload:
        return cls(array.nbytes, array)


@dataclass(frozen=True, slots=True)
class Message:
    """What a receive gives. The array is flat, and belongs to the receiver."""

    source: int
    header: tuple[int, ...]
    payload: Payload


@dataclass(frozen=True, slots=True)
class Compute:
    """Gives what `run` returns. A brief kernel runs on the thread that moves messages."""

    kernel: Kernel
    amount: float
    rows: float = 0
    run: Callable[[], Any] | None = None
    brief: bool = False
    calls: int = 1
    stretch: float = 1.0
    """The factor by which a random draw has lengthened `amount`. A lower bound leaves it out."""


@dataclass(frozen=True, slots=True)
class Transfer:
    """Move data within a worker, in `calls` requests. `run` gives the bytes that it moved."""

    way: Way
    size_bytes: int
    run: Callable[[], int] | None = None
    calls: int = 1


@dataclass(frozen=True, slots=True)
class Send:
    """Gives a handle, and gives up the array. The header is at most three integers."""

    destination: int
    tag: int
    payload: Payload = Payload()
    header: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Receive:
    """Gives a handle. Messages of one source and tag are received in the order sent."""

    source: int
    tag: int


@dataclass(frozen=True, slots=True)
class Wait:
    """Gives, for each handle, its message, its program's result, or None for a send."""

    handles: tuple[Handle, ...]


@dataclass(frozen=True, slots=True)
class Play:
    """Take this worker's part in a schedule. A worker plays one at a time on each stream."""

    schedule: Schedule
    cargo: Cargo | None = None
    label: str = ""
    """If there is one, it is an error to get a message from a worker with another."""


@dataclass(frozen=True, slots=True)
class Acquire:
    """Join the queue of one of this worker's locks. The wait is charged to `client`."""

    row: int
    client: int
    times: int = 1


@dataclass(frozen=True, slots=True)
class Release:
    row: int


@dataclass(frozen=True, slots=True)
class Spawn:
    """Start another program on this worker. Gives a handle; waiting for it is the join."""

    program: Program[Any]
    name: str = "server"


DEDICATED_SERVER = "dedicated server"
"""Names the programs of a process that only serves. Their kernels count as its computing."""


@dataclass(frozen=True, slots=True)
class Sleep:
    seconds: float


@dataclass(frozen=True, slots=True)
class Clock:
    """Gives the seconds since training began. Programs record it, and never branch on it."""


@dataclass(frozen=True, slots=True)
class Dial:
    """Gives an observer the clock as a function: of nothing for now, or of a handle for its end.

    A handle that ended at once may give any earlier time.
    """


@dataclass(frozen=True, slots=True)
class Tallied:
    """Gives this process's tally as if the run ended now. Only real runs keep checkpoints."""


@dataclass(frozen=True, slots=True)
class Mark:
    """This worker has ended an iteration."""


@dataclass(frozen=True, slots=True)
class Enter:
    """Wait for all workers, and begin this phase with them. A program starts in `train`."""

    phase: PhaseName


@dataclass(frozen=True, slots=True)
class Evaluate:
    """Hand in a snapshot, to be judged with the others' while the clock stands still.

    Gives whether to stop. In virtual time, a worker that is not `in_step` does not wait for the
    others, and gets the latest verdict. A real run always pauses all.
    """

    iteration: int
    snapshot: Any
    judge: Callable[[list[Any]], tuple[Mapping[str, float | None], bool]]
    in_step: bool


Operation: TypeAlias = (
    Compute
    | Transfer
    | Send
    | Receive
    | Wait
    | Play
    | Acquire
    | Release
    | Spawn
    | Sleep
    | Clock
    | Dial
    | Tallied
    | Mark
    | Enter
    | Evaluate
    | LibraryCall
)


def send(
    destination: int, tag: int, payload: Payload = Payload(), header: tuple[int, ...] = ()
) -> Program[None]:
    yield Wait(((yield Send(destination, tag, payload, header)),))


def receive(source: int, tag: int) -> Program[Message]:
    arrived: list[Message] = yield Wait(((yield Receive(source, tag)),))
    return arrived[0]


def ask(
    server: int, tag: int, reply_tag: int, header: tuple[int, ...], payload: Payload = Payload()
) -> Program[Message]:
    """A request with no data, and its reply."""
    reply = yield Receive(server, reply_tag)
    arrived: list[Message] = yield Wait((reply, (yield Send(server, tag, payload, header))))
    return arrived[0]
