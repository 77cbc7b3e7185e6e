"""The schema of a scenario's `strategy`: each strategy's own settings, and their union.

A file may hold the keys of every strategy at once, so that a sweep can vary `model` alone. A
strategy reads only its own section, and a key that it does not read gets a note.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, TypeVar, cast

from pydantic import (
    BeforeValidator,
    Field,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from .cluster import MAX_NODES
from .errors import suggestion
from .plugins import STRATEGIES, StrategyPluginSpec
from .section import KeyProblem, Name, Section
from .units import Bytes, Count, Index, parse_count

S = TypeVar("S", bound=Section)

PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "plda": ("gibbs", {"model": "C"}),
    "powergraph": ("gibbs", {"model": "C"}),
    "yahoo": ("sparse", {"model": "D"}),
    "peacock": ("sparse", {"model": "D+B"}),
    "parameter-server": ("gibbs", {"model": "D"}),
    "petuum-0.93": ("sparse", {"model": "D", "staleness": 2}),
    "petuum-1.1": ("sparse", {"model": "B+D"}),
    "rtt": ("sparse", {"model": "B+D"}),
    "lgs": ("sparse", {"model": "C+D"}),
    "lgs-4s": ("sparse", {"model": "C+D", "syncs_per_iteration": 4}),
}
"""The sampler and the strategy keys of published LDA systems, from Table 1 and the experiments of
the Harp paper."""

_LETTERS = ("A", "B", "C", "D")
_MAX_THREADS = 1024


def _model(value: object) -> str:
    name, plus, threads = str(value).replace(" ", "").partition("+")
    name = name.upper() if name.upper() in _LETTERS else name.lower()
    is_known = name in (*_LETTERS, "auto") or STRATEGIES.find(name)
    if not is_known or (plus and threads.upper() not in _LETTERS):
        plugins = "".join(f"{known}, " for known in STRATEGIES.names())
        problem = f"found {value!r}, expected A, B, C or D, {plugins}a pair such as B+D, or auto"
        if not is_known and len(name) > 2:
            problem += ". A plugin's model needs --plugin, or to be installed"
        raise ValueError(problem)
    return name + plus + threads.upper()


def _preset(value: object) -> object:
    if (name := str(value).lower()) not in PRESETS:
        raise ValueError(f"there is no preset {value!r}; {suggestion(name, PRESETS)}")
    return name


def _threads(value: object) -> object:
    if value != "all" and not 1 <= (value := parse_count(value)) <= _MAX_THREADS:
        raise ValueError(f"found {value}, expected 1 to {_MAX_THREADS}, or all")
    return value


def _placement(value: object) -> object:
    if isinstance(value, list | tuple) and value:
        return tuple(map(str, value))
    names = {"blocks": "block", "scattered": "scatter"}
    if (name := names.get(str(value), value)) not in ("block", "scatter", "random"):
        raise ValueError(f"found {value!r}, expected block, scatter, random or a list of nodes")
    return name


def _scheme(value: object) -> object:
    schemes: dict[str, object] = {"1": 1, "2": 2, "3": 3, "grid": "grid"}
    if str(value).lower() not in schemes:
        raise ValueError(f"found {value!r}, expected 1, 2, 3 or grid")
    return schemes[str(value).lower()]


def _grid(value: object) -> object:
    sides = re.split(r"[xX×]", value) if isinstance(value, str) else value
    if not isinstance(sides, list | tuple) or len(sides) != 2:
        raise ValueError(f"found {value!r}, expected rows and columns of workers, such as 4x2")
    return sides


def _zero(value: object) -> object:
    if isinstance(value, bool) or str(value).isalpha():
        raise ValueError(f"found {value!r}, expected 0, 1, 2, or 3 for FSDP")
    return value


def _bits(value: object) -> object:
    if str(value) not in ("auto", "16", "32"):
        raise ValueError(f"found {value!r}, expected auto, 16 or 32")
    return value if value == "auto" else int(str(value))


class PlacementSettings(Section):
    """How many workers there are, and where they run."""

    nodes: Annotated[Count, Field(le=MAX_NODES)] | None = Field(default=None, exclude=True)
    """How many nodes the workers fill: with `workers_per_node`, in place of `workers`."""
    workers_per_node: Annotated[Count, Field(le=MAX_NODES)] = 1
    """How many workers share a node. On a single machine, all of them share it."""
    workers: Annotated[Count, Field(le=MAX_NODES)] | None = Field(None, validate_default=True)
    """The number of worker processes; by default as many as the cluster holds."""
    placement: Annotated[
        Literal["block", "scatter", "random"] | tuple[Name, ...], BeforeValidator(_placement)
    ] = "block"
    """Which nodes the workers take: in order, far apart, at random, or as listed."""
    ring_order: Literal["workers", "topology"] = "workers"
    """`topology` orders rings and collectives so that neighbours are near each other."""

    @field_validator("workers")
    @classmethod
    def _fill_the_nodes(cls, workers: int | None, info: ValidationInfo) -> int | None:
        """Turn `nodes` into `workers`, which is what everything else reads and what is saved."""
        nodes, per_node = info.data.get("nodes"), info.data.get("workers_per_node")
        if nodes is None or per_node is None:
            return workers
        total: int = nodes * per_node
        product = f"nodes × workers_per_node is {nodes:,} × {per_node:,} = {total:,}"
        if total > MAX_NODES:
            raise ValueError(f"{product}, and a job may have {MAX_NODES:,} workers at most")
        if workers is not None and workers != total:
            advice = "remove workers or nodes"
            if workers % nodes == 0:
                advice += f", or set workers_per_node to {workers // nodes}"
            raise ValueError(f"found {workers}, but {product}; {advice}")
        return total


class WorkerSettings(Section):
    """What one worker may use."""

    threads: Annotated[int | Literal["all"], BeforeValidator(_threads)] = 1
    """The number of threads per worker; `all` is the worker's share of the cores."""
    memory_limit: Bytes | None = None
    """The most memory per worker. Model C and factorizations work in stages to keep within it."""
    device: Literal["cpu", "opencl", "cuda"] = "cpu"
    """Where the kernels run."""
    device_memory: Bytes | None = None
    """The most memory that one worker may use on its device; by default all of it."""
    gpu_direct: bool = False
    """Predict messages that go from device to device, with no copy through the host's memory."""

    @property
    def thread_count(self) -> int:
        """The number of threads. Until `all` is resolved, it counts as one."""
        return self.threads if isinstance(self.threads, int) else 1


DeviceKernel = Literal["batched", "pipeline", "parallel"]


class TopicModelSettings(Section):
    """Keys that only topic models read."""

    shared: Literal["word-topic", "doc-topic"] = "word-topic"
    """Which of LDA's two tables is the shared model."""
    device_kernel: Literal["auto", DeviceKernel] = "auto"
    """LDA's kernel on a device; `auto` is `batched` on a GPU, and `pipeline` elsewhere."""
    count_bits: Annotated[Literal["auto", 16, 32], BeforeValidator(_bits)] = "auto"
    """The width of LDA's counts on a device; `auto` is 16 where that cannot overflow."""
    pipelined: bool = True
    """`false` predicts an FPGA's unpipelined design."""


class _Encoding(Section):
    encoding: Literal["dense", "sparse", "auto"] = "dense"
    """How the model's rows are encoded in messages."""


class SyncSettings(Section):
    """The settings of every strategy that cuts a worker's data into pieces."""

    syncs_per_iteration: Annotated[Count, Field(le=1024)] = 1
    """Under C and D, how often in an iteration a worker fetches rows and merges its changes."""


class LockSettings(Section):
    hold: Literal["word", "token"] = "word"
    """Whether a lock covers all of a worker's tokens of a word, or one token."""


class LockingSettings(Section):
    """The settings of model A."""

    lock: LockSettings = LockSettings()
    """How model A locks rows."""


class RotationSettings(_Encoding):
    """The settings of model B."""

    slices: Annotated[Count, Field(le=1024)] = 1
    """Under B, cut a partition into this many, and send one while computing on the next."""


class SynchronousSettings(SyncSettings, _Encoding):
    """The settings of model C."""


class ParameterServerSettings(SyncSettings, _Encoding):
    """The settings of model D."""

    staleness: Index | None = None
    """Under D, how many iterations a worker may lead the slowest; by default any number."""
    servers: Annotated[Index, Field(le=MAX_NODES)] = 0
    """Under D, how many processes only serve. With none, each worker serves a partition."""


class SchemeSettings(_Encoding):
    """The settings of a factorization's schemes."""

    scheme: Annotated[Literal[1, 2, 3, "grid"], BeforeValidator(_scheme)] = 3
    """How a factorization's factors and data are laid out among the workers."""
    grid: Annotated[tuple[Count, Count], BeforeValidator(_grid)] | None = None
    """The rows and columns of workers under scheme `grid`; by default those that move least."""
    gram: Literal["aggregator", "allreduce"] | None = None
    """How k × k matrices are summed; by default `aggregator` under schemes 1 and 3."""
    balance: bool = True
    """Partition a factorization's rows and columns so that workers have equally many non-zeros."""
    storage: Literal["memory", "disk"] = "memory"
    """Where a factorization keeps its factors."""


class ParallelSettings(Section):
    """The layout of a transformer. What `tensor` and `pipeline` leave over is data parallel."""

    tensor: Annotated[Count, Field(le=MAX_NODES)] = 1
    """How many workers share each layer of a transformer, with a slice of its heads each."""
    sequence_parallel: bool | None = None
    """Whether they also share its norms and their memory; by default unless `recompute: full`."""
    pipeline: Annotated[Count, Field(le=MAX_NODES)] = 1
    """The number of a transformer's pipeline stages, which follow the schedule 1F1B."""
    interleave: Annotated[Count, Field(le=MAX_NODES)] = 1
    """How many separate chunks of layers each stage has. More chunks shrink the bubble."""
    stage_layers: Annotated[tuple[Index, ...], Field(min_length=1)] | None = None
    """The number of layers at each stage, if they are not equal."""
    zero: Annotated[Index, Field(le=3), BeforeValidator(_zero)] = 0
    """Replicas shard the optimizer's state at 1, gradients too at 2, and weights at 3 (FSDP)."""
    bucket: Bytes = 25 * 2**20
    """A transformer's gradients are sent as soon as whole layers add up to this size."""


class _Choice(Section):
    preset: Annotated[str, BeforeValidator(_preset)] | None = None
    """The settings of a published system. Keys that you write override them."""
    model: Annotated[str, BeforeValidator(_model)] = "B"
    """A locks, B rotates, C syncs and merges, and D asks servers. In B+D, D is among threads.

    A transformer takes C, which is its default, or D.
    """


class StrategySpec(
    ParallelSettings,
    TopicModelSettings,
    SchemeSettings,
    ParameterServerSettings,
    RotationSettings,
    LockingSettings,
    WorkerSettings,
    PlacementSettings,
    _Choice,
):
    """How the workers share the work and the model. A plugin may add keys of its own."""

    _plugin: StrategyPluginSpec | None = None
    _plugin_keys: tuple[tuple[str, Any], ...] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _read_plugin_keys(cls, value: Any, read_built_in: Callable[[Any], Self]) -> Self:
        if not isinstance(value, Mapping):
            return read_built_in(value)
        foreign = {k: v for k, v in value.items() if str(k).lower() not in cls.model_fields}
        foreign |= _parallel_keys_of(_chosen_plugin(value), value)
        try:
            spec = read_built_in({key: value[key] for key in value if key not in foreign})
        except ValidationError:  # the value may be meant for a plugin that is not chosen here
            foreign |= _parallel_keys_of(STRATEGIES.all(), value)
            spec = read_built_in({key: value[key] for key in value if key not in foreign})
        name, keys = spec.between_processes, dict[str, Any]()
        if name not in (*_LETTERS, "auto") and (chosen := STRATEGIES.find(name)):
            spec._plugin = plugin = chosen.model_validate(_take_keys(chosen, foreign))
            keys = plugin.model_dump(mode="json", exclude={"model"})
        for other in STRATEGIES.all() if foreign else ():
            keys |= _take_keys(other, foreign)
        for key in foreign:
            hint = suggestion(str(key).lower(), [*cls.model_fields, *keys])
            raise KeyProblem(str(key), f"unknown key; {hint}")
        spec._plugin_keys = tuple(keys.items())
        return spec

    @model_serializer(mode="wrap")
    def _write_plugin_keys(
        self, write_built_in: Callable[[Self], dict[str, Any]], info: SerializationInfo
    ) -> dict[str, Any]:
        keys = dict(self._plugin_keys)
        if info.exclude_defaults and self._plugin:
            own = type(self._plugin).model_fields
            keys = {k: v for k, v in keys.items() if k not in own or self._plugin.changed(k)}
        taken = {key.lower() for key, _ in self._plugin_keys}
        return {k: v for k, v in write_built_in(self).items() if k not in taken} | keys

    def check_parallel_keys(self) -> None:
        """Refuse a value of a transformer's key that only another plugin would accept."""
        if self._plugin is None:
            keys = {
                k: v for k, v in self._plugin_keys if k.lower() in ParallelSettings.model_fields
            }
            ParallelSettings.model_validate(keys)

    @property
    def plugin(self) -> StrategyPluginSpec | None:
        """The user's strategy that `model` names, with its settings."""
        return self._plugin

    def changed_keys(self) -> list[str]:
        """Return the keys that differ from their defaults, and those of other plugins."""
        own = type(self._plugin).model_fields if self._plugin else {}
        built_in = [key for key in type(self).model_fields if self.changed(key)]
        if self.nodes:
            built_in.remove("workers")
        return [*built_in, *(key for key, _ in self._plugin_keys if key not in own)]

    def settings(self, section: type[S]) -> S:
        """Return the keys of one strategy, as its own type."""
        values = {key: getattr(self, key) for key in section.model_fields}
        return cast(S, section.model_construct(**values))

    @property
    def between_processes(self) -> str:
        """The name of the model by which processes share the rows."""
        return self.model.partition("+")[0]

    @property
    def among_threads(self) -> str:
        """The letter of the model by which the threads of one process share them."""
        last = self.model.rpartition("+")[2]
        return last if last in _LETTERS else "D" if last == "auto" else "C"


def _chosen_plugin(keys: Mapping[Any, Any]) -> list[type[StrategyPluginSpec]]:
    """Return the plugin that `model` names, if any. A wrong `model` is reported later."""
    model = next((value for key, value in keys.items() if str(key).lower() == "model"), "B")
    with suppress(ValueError):
        name = _model(model).partition("+")[0]
        if name not in (*_LETTERS, "auto") and (plugin := STRATEGIES.find(name)):
            return [plugin]
    return []


def _parallel_keys_of(
    plugins: Iterable[type[StrategyPluginSpec]], keys: Mapping[Any, Any]
) -> dict[Any, Any]:
    """Return those of a transformer's keys that these plugins declare as their own."""
    shared = {k: v for k, v in keys.items() if str(k).lower() in ParallelSettings.model_fields}
    if not shared:
        return {}
    own = {name.lower() for plugin in plugins for name in plugin.model_fields}
    return {key: value for key, value in shared.items() if str(key).lower() in own}


def _take_keys(plugin: type[StrategyPluginSpec], keys: dict[Any, Any]) -> dict[str, Any]:
    """Remove a plugin's keys from a mapping, and return them."""
    own = {name.lower() for name in plugin.model_fields}
    return {key: keys.pop(key) for key in list(keys) if str(key).lower() in own}
