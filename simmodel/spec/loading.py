"""Loading a scenario or a cluster from a path, a bundled name or a mapping, with overrides."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from .bundled import find_file
from .cluster import Cluster, NodeGroup
from .errors import InputError, dotted, suggestion
from .host import local_cluster
from .network import Network
from .scenario import Scenario
from .section import Section
from .strategy import StrategySpec
from .workloads import WORKLOAD_SECTIONS, file_keys
from .yaml_files import Document, Origins, parse_value, read_document, validate_document

T = TypeVar("T")
Source = str | Path | Mapping[str, Any] | Cluster
Overrides = Mapping[str, Any]
_ALTERNATIVES = (
    ("strategy", None, {"workers", "nodes"}),
    ("workload", "transformer", {"iterations", "tokens"}),
    ("workload", "transformer", {"config", "shape"}),
)
"""A section, its `kind`, and keys that say the same thing in different ways."""
_ABBREVIATIONS = {
    "tp": "did you mean 'tensor'?",
    "pp": "did you mean 'pipeline'?",
    "fsdp": "write zero: 3",
    **dict.fromkeys(
        ("dp", "data"), "what `tensor` and `pipeline` leave of `workers` is data parallel"
    ),
}
_IMPORTABLE_SUFFIXES = (".conf", ".xml", ".graphml", ".hostfile")


@dataclass(frozen=True)
class LoadedScenario:
    """A validated scenario, with the file and line of each of its keys."""

    name: str
    scenario: Scenario
    origins: Origins


_ACCELERATOR = "{profile: h100, count: 8}"


class _ClusterOnly(Section):
    """Wraps a cluster, so that flags and errors use the same keys as inside a scenario."""

    cluster: Cluster


def key_and_text(argument: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, text = argument.partition("=")
    if not (key.strip() and equals):
        raise InputError(f"found '{argument}', expected something like {example}", where=flag)
    return key.strip(), text.strip()


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Parse the arguments of `--set` into a value for each dotted key."""
    pairs = (key_and_text(argument, "--set", "strategy.workers=4") for argument in arguments)
    return {key: parse_value(text, f"--set {key}") for key, text in pairs}


@dataclass(frozen=True)
class ScenarioDraft:
    """A scenario that was read and is not yet validated, so that its keys can still change."""

    name: str
    folder: Path
    """Where the relative paths in its options start."""
    document: Document

    @property
    def kind(self) -> str | None:
        """The workload's `kind`, which decides which of its keys are paths."""
        workload = self.document.value.get("workload")
        return _kind_of(workload) if isinstance(workload, Mapping) else None

    def changed(self, overrides: Overrides, place: str | None = None) -> ScenarioDraft:
        """Return it with other values for dotted keys. Errors in them name `place`, or `--set`."""
        value, places = copy.deepcopy(self.document.value), dict(self.document.origins.places)
        document = Document(value, Origins(places))
        _override(document, overrides, self.folder, place)
        return replace(self, document=document)

    def load(self) -> LoadedScenario:
        document = self.document
        _lowercase_kind(document)
        try:
            scenario = validate_document(Scenario, document)
        except InputError as error:
            error.problem = _with_hint(error, document.value.get("workload"))
            raise
        return LoadedScenario(self.name, scenario, document.origins)

    def standalone(self) -> dict[str, Any]:
        """Return its keys, which mean the same in any folder."""
        fields: dict[str, Any] = copy.deepcopy(self.document.value)
        for option in fields.get("options", {}).values():
            option |= with_absolute_paths(option, self.folder, self.kind)
        return fields


def load_scenario(
    source: Source, overrides: Overrides | None = None, cluster: Source | None = None
) -> LoadedScenario:
    """Read and validate a scenario. A `cluster` replaces its own, and then `overrides` apply."""
    return read_scenario(source, overrides, cluster).load()


def read_scenario(
    source: Source, overrides: Overrides | None = None, cluster: Source | None = None
) -> ScenarioDraft:
    if not isinstance(source, str | Path | Mapping) or not isinstance(overrides or {}, Mapping):
        raise InputError(
            "a scenario is a path, a bundled name or a mapping, and overrides must be a mapping"
        )
    if isinstance(source, Mapping):
        name, folder, document = "scenario", Path(), Document.given(source, "scenario")
    else:
        path = find_file("scenario", source)
        name, folder, document = path.stem, path.parent, read_document(path)
    if "nodes" in document.value and "workload" not in document.value:
        problem = "this is a cluster file; give a scenario, and this file to --cluster"
        raise InputError(problem, where=document.origins.of(()))
    if "scenario" in document.value and "workload" not in document.value:
        problem = "this is a study, which `sweep` and `plan` take; give its scenario"
        raise InputError(problem, where=document.origins.of(()))
    _make_paths_absolute(document, folder)
    if cluster is not None:
        document.put(("cluster",), Document.given(cluster, "--cluster"))
    _inline_cluster(document, folder if cluster is None else Path())
    _override(document, overrides or {}, folder)
    return ScenarioDraft(name, folder, document)


def _with_hint(error: InputError, workload: object) -> str:
    """Return the error's problem, with a hint if a key is misplaced or `kind` is misspelt."""
    if error.key == ("workload", "kind") and isinstance(workload, dict) and "kind" not in workload:
        typed = [key for key in workload if sorted(str(key)) == sorted("kind") or key == "type"]
        return error.problem + "".join(f"; '{key}' should be 'kind'" for key in typed[:1])
    is_transformer = isinstance(workload, dict) and _kind_of(workload) == "transformer"
    has_config = isinstance(workload, dict) and "config" in workload
    if is_transformer and has_config and error.key[:2] == ("workload", "shape"):
        return f"{error.problem}; `shape` replaces `config`, and takes none of its sizes from there"
    if error.key[-1:] == ("accelerator",) and "expected keys" in error.problem:
        return f"{error.problem}, such as {_ACCELERATOR}"
    if error.key[-1:] in (("gpu",), ("gpus",)) and error.key[:2] == ("cluster", "nodes"):
        return f"unknown key; write accelerator: {_ACCELERATOR}"
    advice = _ABBREVIATIONS.get(dotted(error.key).lower().removeprefix("strategy."))
    if is_transformer and advice and error.problem.startswith("unknown key"):
        return f"unknown key; {advice}"
    if error.problem.startswith("unknown key; choose"):
        homes: dict[str, Sequence[type[Section]]]
        homes = {"cluster": [Cluster], "strategy": [StrategySpec], "workload": WORKLOAD_SECTIONS}
        homes |= {"cluster.network": [Network], "cluster.nodes.0": [NodeGroup]}
        for home, sections in homes.items():
            is_there = any(error.key[-1] in section.model_fields for section in sections)
            if is_there and home != dotted(error.key[:-1]):
                return f"unknown key; did you mean {home}.{error.key[-1]}?"
    return error.problem


def load_cluster(source: Source, overrides: Overrides | None = None) -> tuple[Cluster, Origins]:
    """Read and validate a cluster. Return it with the file and line of each of its keys."""
    document = Document.given({"cluster": source}, "--cluster")
    _inline_cluster(document, Path())
    _override(document, overrides or {}, Path())
    return validate_document(_ClusterOnly, document).cluster, document.origins


def _override(
    document: Document, overrides: Overrides, folder: Path, place: str | None = None
) -> None:
    """Apply an option first, so that explicit keys win, and whole sections before their keys."""
    changes = dict(overrides)
    if (option := changes.pop("option", None)) is not None:
        chosen = _option(document, str(option), place)
        if "cluster" in changes and "cluster" not in chosen:  # the option changes that cluster
            cluster = Document.given(changes.pop("cluster"), place or "--set cluster")
            _set(document, "cluster", cluster, Path())
        _drop_alternatives(document, chosen)
        for key, value in chosen.items():
            written_at = str(document.origins.of(("options", str(option), key)))
            _set(document, key, Document.given(value, written_at), folder)
    _drop_alternatives(document, changes)
    for key in sorted(changes, key=lambda key: key.count(".")):
        _set(document, key, Document.given(changes[key], place or f"--set {key}"), Path())


def _drop_alternatives(document: Document, changes: Overrides) -> None:
    """Let an override such as `strategy.workers` replace the file's `nodes`, and the reverse."""
    keys = {str(key).lower() for key, value in changes.items() if value is not None}
    for name, kind, alternatives in _ALTERNATIVES:
        section = document.value.get(name)
        is_set = keys & {f"{name}.{key}" for key in alternatives}
        if isinstance(section, dict) and is_set and (not kind or _kind_of(section) == kind):
            for key in [key for key in section if str(key).lower() in alternatives]:
                del section[key]


def _kind_of(workload: Mapping[str, Any]) -> str:
    return str(workload.get("kind")).lower()


def _option(document: Document, name: str, place: str | None) -> dict[str, Any]:
    options = document.value.get("options")
    options = options if isinstance(options, dict) else {}
    if not isinstance(changes := options.get(name), dict):
        problem = f"the scenario has no option '{name}'; {suggestion(name, options)}"
        raise InputError(problem, where=place or "--set option")
    return changes


def _set(document: Document, key: str, value: Document, folder: Path) -> None:
    document.put(tuple(key.split(".")), value)
    _inline_cluster(document, folder)
    _make_paths_absolute(document, folder)


def _inline_cluster(document: Document, folder: Path) -> None:
    """Replace a cluster's name or path by its content."""
    name = document.value.get("cluster")
    if name is None or (isinstance(name, str) and name.lower() == "local"):
        document.put(("cluster",), Document.given(local_cluster(), "the local cluster"))
    elif isinstance(name, str):
        try:
            path = find_file("cluster", name, folder)
        except InputError as error:
            raise InputError(error.problem, where=document.origins.of(("cluster",))) from None
        if path.suffix.lower() in _IMPORTABLE_SUFFIXES:
            raise InputError(
                "convert this to a cluster file with `simmodel import-cluster`", where=str(path)
            )
        if "workload" in (described := read_document(path)).value:
            raise InputError(
                "this is a scenario, but a cluster file is expected here", where=f"{path}:1"
            )
        document.put(("cluster",), described)


def _lowercase_kind(document: Document) -> None:
    """`kind` selects the schema, so it must be in lower case before any schema reads it."""
    workload = document.value.get("workload")
    if isinstance(workload, dict) and isinstance(workload.get("kind"), str):
        workload["kind"] = workload["kind"].lower()


def _make_paths_absolute(document: Document, folder: Path) -> None:
    workload = document.value.get("workload")
    if isinstance(workload, dict):
        for key in file_keys(_kind_of(workload)):
            if isinstance(workload.get(key), str):
                workload[key] = os.path.abspath(folder / os.path.expanduser(workload[key]))


def absolute_path(key: str, value: T, folder: Path, kind: str | None = None) -> T | str:
    """Make the value of a path key absolute. A cluster is a name unless there is such a file."""
    is_path = key in (f"workload.{name}" for name in file_keys(kind))
    if not ((is_path or key == "cluster") and isinstance(value, str)):
        return value
    path = folder / os.path.expanduser(value)
    return os.path.abspath(path) if is_path or os.path.exists(path) else value


def with_absolute_paths(scenario: Any, folder: Path, kind: str | None = None) -> Any:
    """Return a scenario's name or keys, or an option's, with their paths made absolute."""
    if not isinstance(scenario, Mapping):
        return absolute_path("cluster", scenario, folder)
    if isinstance(workload := scenario.get("workload"), Mapping):
        kind = _kind_of(workload)
    anchored = {key: absolute_path(key, value, folder, kind) for key, value in scenario.items()}
    if isinstance(workload, Mapping):
        anchored["workload"] = {
            k: absolute_path(f"workload.{k}", v, folder, kind) for k, v in workload.items()
        }
    return anchored
