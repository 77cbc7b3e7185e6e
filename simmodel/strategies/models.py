"""The four computation models, by their letters."""

from __future__ import annotations

from .locking.program import Locking
from .parameter_server import ParameterServer
from .rotation.program import Rotation
from .setting import Model
from .synchronous import Synchronous

MODELS: dict[str, type[Model]] = {
    "A": Locking,
    "B": Rotation,
    "C": Synchronous,
    "D": ParameterServer,
}
