"""The families of strategies, by the name with which a kind of workload asks for one."""

from __future__ import annotations

from ..spec.catalogue import Catalogue
from .base import Family

FAMILIES = Catalogue[Family](
    __package__,
    table="models:FAMILY",
    factors="factorizing.strategy:FAMILY",
    layers="parallel.strategy:FAMILY",
    script="scripted:FAMILY",
    programs="unshared:FAMILY",
)
