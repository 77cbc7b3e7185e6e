"""The kinds of workload that train a shared model. Nothing above this knows them by name."""

from __future__ import annotations

from ..program.workload import Kind, Workload
from ..spec.plugins import PluginSpec
from ..spec.workloads import TrainingSpec
from . import cvb
from .kmeans import workload as kmeans
from .lda import workload as lda
from .linear import workload as linear
from .mf import workload as mf

KINDS: dict[str, Kind] = {
    "lda": lda.KIND,
    "cvb": cvb.KIND,
    "kmeans": kmeans.KIND,
    "linear": linear.KIND,
    "mf": mf.KIND,
}


def kind_of(spec: TrainingSpec) -> Kind:
    return spec._traits() if isinstance(spec, PluginSpec) else KINDS[spec.kind]


def workload_of(spec: TrainingSpec, seed: int) -> Workload:
    return kind_of(spec).build(spec, seed)
