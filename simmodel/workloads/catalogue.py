"""The kinds of workload, by name. Nothing above this module asks which one it has."""

from __future__ import annotations

from typing import Any

from ..data.ranks import WHOLE
from ..protocols import Kind
from ..spec.catalogue import Catalogue
from ..spec.plugins import WorkloadPluginSpec

KINDS = Catalogue[Kind](
    __package__,
    lda="lda.workload:KIND",
    cvb="cvb:KIND",
    kmeans="kmeans.workload:KIND",
    linear="linear.workload:KIND",
    mf="mf.workload:KIND",
    nmf="factors.workload:NMF",
    ntf="factors.workload:NTF",
    transformer="transformer.workload:KIND",
    steps="steps:KIND",
    traffic="programs:TRAFFIC",
    program="programs:PROGRAM",
)


def kind_of(spec: Any) -> Kind:
    """Return the kind of a scenario's `workload`."""
    if isinstance(spec, WorkloadPluginSpec):
        from . import plugin

        return plugin.KIND
    return KINDS[spec.kind]


def build_workload(spec: Any, seed: int) -> Any:
    """Return the workload for a scenario's `workload`, with the interface of its family."""
    return kind_of(spec).build(spec, seed, WHOLE)
