"""Finds the workloads of users: those installed under an entry point, and those named by the user.

A scenario's `kind` only chooses among these. It never names a file or a module to import.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import math
import os
import re
import sys
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata, util
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from pydantic import SerializationInfo, TypeAdapter

from .errors import InputError
from .section import KeyProblem
from .workloads import WORKLOAD_SECTIONS, Target, TrainingSpec

GROUP, VARIABLE = "simmodel.workloads", "SIMMODEL_PLUGINS"
BUILT_IN: tuple[str, ...] = tuple(
    get_args(section.model_fields["kind"].annotation)[0] for section in WORKLOAD_SECTIONS
)


class PluginSpec(TrainingSpec):
    """The keys of a user's workload. Its class has the code, so a pickle of it finds that too."""

    @abstractmethod
    def _traits(self) -> Any:
        """Its `Kind`, which a higher layer defines."""


_named: dict[str, type[PluginSpec]] = {}


def named_plugins() -> list[str]:
    """Files and modules. They are kept in the environment, which later processes inherit."""
    return [name for name in os.environ.get(VARIABLE, "").split(os.pathsep) if name]


def load_plugin(plugin: str | Path | type[PluginSpec]) -> list[str]:
    """Let scenarios use the workloads of a `.py` file or a module, or one class. Gives their kinds.

    A file's folder joins the end of `sys.path`, so that MPI ranks can import it too.
    """
    if isinstance(plugin, type) and issubclass(plugin, PluginSpec):
        return [_register(plugin, plugin.__qualname__)]
    if not isinstance(plugin, str | Path):
        raise InputError(f"found {plugin!r}, expected a file, a module's name or a Workload class")
    name = str(plugin)
    if is_file := isinstance(plugin, Path) or name.endswith(".py") or os.sep in name:
        name = os.path.abspath(os.path.expanduser(name))
    module = _of_file(Path(name)) if is_file else _of_module(name)
    classes = [
        each
        for each in vars(module).values()
        if isinstance(each, type)
        and issubclass(each, PluginSpec)
        and each.__module__.partition(".")[0] == module.__name__.partition(".")[0] != "simmodel"
        and not each.model_fields["kind"].is_required()
    ]
    if not classes:
        problem = 'it has no subclass of simmodel.plugins.Workload with a kind: str = "name"'
        raise InputError(problem, where=name)
    kinds = [_register(each, name) for each in classes]
    os.environ[VARIABLE] = os.pathsep.join(dict.fromkeys([*named_plugins(), name]))
    return kinds


def fault_of(error: BaseException) -> str:
    """With the last line that it passed through in code that is neither ours nor a library's."""
    ours, frames = str(Path(__file__).parents[1]), traceback.extract_tb(error.__traceback__)
    theirs = [each for each in frames if not each.filename.startswith((ours, "<"))]
    local = [each for each in theirs if not each.filename.startswith((sys.prefix, sys.base_prefix))]
    place = next((f" at {each.filename}:{each.lineno}" for each in local[-1:]), "")
    return f"{type(error).__name__}{place}: {error}"


@contextmanager
def _importing(name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"this plugin did not load: {fault_of(error)}", where=name) from error


def _of_module(name: str) -> ModuleType:
    if not re.fullmatch(r"\w+(\.\w+)*", name):
        raise InputError(f"found {name!r}, expected a .py file or a module", where="--plugin")
    with _importing(name):
        return importlib.import_module(name)


def _of_file(path: Path) -> ModuleType:
    if path.suffix != ".py" or not os.path.isfile(path):  # noqa: PTH113 - never raises
        raise InputError("there is no such Python file", where=str(path))
    if "." in path.stem or os.pathsep in str(path):
        raise InputError(f"a plugin's name has no other dot, nor '{os.pathsep}'", where=str(path))
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    with _importing(str(path)):
        found = util.find_spec(path.stem)
    if not (found and found.origin and Path(found.origin).resolve() == path.resolve()):
        problem = f"Python has another module named '{path.stem}'; rename this file"
        raise InputError(problem, where=str(path))
    with _importing(str(path)):
        return importlib.import_module(path.stem)


def _kind_of(plugin: type[PluginSpec], where: str) -> str:
    kind, name = plugin.model_fields["kind"].default, plugin.__name__
    if not (isinstance(kind, str) and re.fullmatch(r"[a-z][a-z0-9_-]*", kind)):
        raise InputError(f'{name} needs a kind in lower case: kind: str = "name"', where=where)
    if kind in BUILT_IN:
        raise InputError(f"the kind '{kind}' is built in; give {name} another", where=where)
    if inspect.isabstract(plugin):
        lacking = ", ".join(sorted(plugin.__abstractmethods__))
        raise InputError(f"{name} lacks these methods: {lacking}", where=where)
    measures: object = plugin.measures
    if not (isinstance(measures, tuple | list) and set(measures) <= Target.model_fields.keys()):
        problem = f"{name}.measures is {measures!r:.60}, expected a tuple of names among "
        raise InputError(problem + ", ".join(Target.model_fields), where=where)
    seconds = getattr(plugin, "entry_seconds", 0.0)
    if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
        problem = f"{name}.entry_seconds is {seconds!r:.60}, expected seconds as a number: 1e-3"
        raise InputError(problem, where=where)
    return kind


def _register(plugin: type[PluginSpec], where: str) -> str:
    """A class may replace an earlier one of its own name, as when a notebook runs it again."""
    earlier = _named.get(kind := _kind_of(plugin, where), plugin)
    if (earlier.__module__, earlier.__name__) != (plugin.__module__, plugin.__name__):
        problem = f"the kind '{kind}' is taken by {earlier.__module__}.{earlier.__name__}"
        raise InputError(problem, where=where)
    _named[kind] = plugin
    return kind


@functools.lru_cache(maxsize=1)
def _installed(search_path: tuple[str, ...]) -> metadata.EntryPoints:
    """Listing them takes 25 ms, and loads no code."""
    return metadata.entry_points(group=GROUP)


def _find(kind: str) -> type[PluginSpec] | None:
    """One that the user named wins over one that is installed."""
    for name in named_plugins() if kind not in _named else ():
        load_plugin(name)
    if kind in _named:
        return _named[kind]
    entries = {each.value: each for each in _installed(tuple(sys.path)).select(name=kind)}
    if len(entries) > 1:
        problem = f"it is installed as both {' and '.join(entries)}; choose one with --plugin"
        raise KeyProblem("kind", problem)
    for where, entry in entries.items():
        with _importing(where):
            plugin = entry.load()
        if not (isinstance(plugin, type) and issubclass(plugin, PluginSpec)):
            raise InputError("this is not a subclass of simmodel.plugins.Workload", where=where)
        if (own := _kind_of(plugin, where)) != kind:
            raise InputError(f"its entry point is named '{kind}', its kind '{own}'", where=where)
        return plugin
    return None


@functools.lru_cache(maxsize=16)
def _by_kind(plugin: type[PluginSpec]) -> TypeAdapter[dict[str, PluginSpec]]:
    """Its faults have the kind in their location, as those of the built-in union do."""
    return TypeAdapter(dict[str, plugin])  # type: ignore[valid-type]


def read_workload(value: Any, built_in: Callable[[Any], Any]) -> Any:
    if isinstance(value, PluginSpec):
        return value
    kind = value.get("kind") if isinstance(value, dict) else None
    if not isinstance(kind, str) or kind in BUILT_IN:
        return built_in(value)
    if (plugin := _find(kind)) is None:
        kinds = dict.fromkeys([*BUILT_IN, *_named, *sorted(_installed(tuple(sys.path)).names)])
        problem = f"found {kind!r}, expected one of {', '.join(map(repr, kinds))}. "
        raise KeyProblem("kind", f"{problem}A plugin's kind needs --plugin, or to be installed")
    return _by_kind(plugin).validate_python({kind: value})[kind]


def write_workload(spec: Any, built_in: Callable[[Any], Any], info: SerializationInfo) -> Any:
    if not isinstance(spec, PluginSpec):
        return built_in(spec)
    return {"kind": spec.kind} | spec.model_dump(
        mode=info.mode, exclude_none=info.exclude_none, exclude_defaults=info.exclude_defaults
    )
