"""The classes with which users add a workload or a strategy. The manual has a tutorial on each."""

from ..spec.plugins import load_plugin
from .strategy import Replica, Replicas, Strategy
from .workload import Batch, Data, Expected, Model, Workload

__all__ = [
    "Batch",
    "Data",
    "Expected",
    "Model",
    "Replica",
    "Replicas",
    "Strategy",
    "Workload",
    "load_plugin",
]
