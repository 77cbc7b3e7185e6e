"""Calls a plugin's methods, and reports their faults in the user's terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..spec.errors import InputError, RunError, SimmodelError
from ..spec.plugins import fault_of

T = TypeVar("T")


def call_plugin(plugin: object, method: Callable[..., T], *arguments: Any) -> T:
    """Return what a function of the plugin returns. An exception becomes a one-line error."""
    try:
        return method(*arguments)
    except (SimmodelError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{error.filename}: {error.strerror}", key=("workload",)) from error
        if isinstance(error, FileNotFoundError):
            raise InputError(str(error), key=("workload",)) from error
        name = getattr(method, "__name__", "function")  # a partial function has none
        raise RunError(f"{type(plugin).__name__}.{name}: {fault_of(error)}") from error


def plugin_error(plugin: object, method: str, problem: str) -> InputError:
    """Return the error for a method that returned the wrong thing."""
    return InputError(problem, where=f"{type(plugin).__name__}.{method}")


def describe_array(array: object) -> str:
    """Return the type and shape of what should be an array, for an error."""
    if isinstance(array, np.ndarray):
        return f"{array.dtype} of shape {array.shape}"
    return type(array).__name__
