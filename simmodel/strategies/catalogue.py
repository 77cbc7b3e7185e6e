"""The families of strategies, by the name with which a kind of workload asks for one."""

from __future__ import annotations

from ..protocols import FamilyName
from . import models, scripted, unshared
from .base import Family
from .factorizing import strategy as factorizing

FAMILIES: dict[FamilyName, Family] = {
    "table": models.FAMILY,
    "factors": factorizing.FAMILY,
    "script": scripted.FAMILY,
    "programs": unshared.FAMILY,
}
