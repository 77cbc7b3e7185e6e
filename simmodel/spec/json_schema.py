"""JSON Schemas of scenario, cluster and study files, for completion and checking in editors.

The same description of each key also generates the reference manual. Pydantic's own schema would
not do: it describes parsed values, and so would refuse `10 GB` for a size.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from pydantic import BeforeValidator, PlainSerializer, PlainValidator
from pydantic.fields import FieldInfo

from . import accelerators, steps, units
from .bundled import Kind, bundled_files
from .cluster import Checkpoints, Cluster, NodeGroup
from .collectives import ALGORITHMS
from .errors import InputError, suggestion
from .files import write_text
from .outputs import check_new
from .scenario import Scenario
from .section import FORMAT_VERSION, Name, Section, Version
from .steps import ComputeTime, Locks, StepSpec, Time, Whole
from .strategy import PRESETS, ParallelSettings, StrategySpec
from .studies import StudyFile

Schema: TypeAlias = dict[str, Any]
FILES: dict[str, type[Section]] = {"scenario": Scenario, "cluster": Cluster, "study": StudyFile}


@dataclass(frozen=True)
class Form:
    """How a value may be written: in words for people, and as JSON Schema for editors."""

    words: str
    schema: Schema
    sections: tuple[type[Section], ...] = ()
    """The sections that the value may be or contain."""
    step: str = ""
    """The part of a dotted key that leads from the value to such a section, as `.0` for a list."""


def _any_case(*words: str) -> str:
    """Return a pattern for any of the words in any case. JSON Schema's patterns take no flags."""
    letters = ((f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in w) for w in words)
    return f"({'|'.join(map(''.join, letters))})"


def _either(*forms: Form) -> Form:
    choices = [choice for form in forms for choice in form.schema.get("anyOf", [form.schema])]
    return Form(
        " or ".join(dict.fromkeys(form.words for form in forms if form.words)),
        {"anyOf": choices},
        tuple(section for form in forms for section in form.sections),
        max(form.step for form in forms),
    )


def _one_of(*values: object) -> Form:
    """Return the form of an enumeration. Editors suggest these spellings, and accept any case."""
    shown = ", ".join(f"`{str(v).lower() if isinstance(v, bool) else v}`" for v in values)
    spelled = {"type": "string", "pattern": f"^{_any_case(*map(str, values))}$"}
    return Form(shown, {"anyOf": [{"enum": list(values)}, spelled]})


def _quantity(words: str, example: str, unit: str, *bare: str) -> Form:
    pattern = rf"^\s*[-+]?[\d.].*{unit}\s*$"
    schema = {"type": ["string", *bare], "pattern": pattern}
    return Form(words, schema | {"patternErrorMessage": f"Expected something like {example}."})


def _bare(words: str, example: str, kind: str, unit: str = "") -> Form:
    form = _quantity(words, example, rf"(?<=[\d._{unit}])", kind)
    return replace(form, schema=form.schema | {"minimum": 0})


def _parsers(marks: Iterable[object]) -> list[object]:
    return [mark.func for mark in marks if isinstance(mark, BeforeValidator | PlainValidator)]


_TEXT = Form("text", {"type": "string"})
_NUMBER = Form("number", {"type": ["number", "string"]})
_WHOLE = _bare("whole number", "16 or 1e6", "integer")
_YES_OR_NO = {
    "type": "string",
    "pattern": f"^{_any_case('true', 'false', 'yes', 'no', 'on', 'off', *'tfyn01')}$",
}
_BUILT_IN_FORMS: dict[object, Form] = {
    str: _TEXT,
    int: _WHOLE,
    float: _NUMBER,
    bool: Form("`true`, `false`", {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, _YES_OR_NO]}),
    NoneType: Form("", {"type": "null"}),
    Any: Form("any value", {}),
}
_PARSER_FORMS: dict[object, Form] = {
    _parsers(get_args(alias))[0]: form
    for alias, form in (
        (units.Bytes, _quantity("size", "10 MB", _any_case("b", "byte", "bytes", "bit", "bits"))),
        (units.Rate, _quantity("rate", "10 Gbit/s", rf"(/\s*|[pP]){_any_case('s', 'sec')}")),
        (units.Seconds, _quantity("time", "10 ms", "[a-zA-Z]")),
        (units.Share, _bare("share", "10% or 0.1", "number", "%")),
        (units.Index, _WHOLE),
        (units.Number, _bare("number", "0.5", "number")),
        (accelerators.Flops, _quantity("FLOP/s", "19.5 TFLOP/s", "[sS]")),
        (accelerators.Hertz, _quantity("frequency", "250 MHz", "[zZ]")),
        (steps.Size, Form("size or formula", {"type": ["string", "object"]})),
        (steps.Work, Form("amount or formula", {"type": ["number", "string", "object"]})),
        (steps.Time, Form("time or formula", _TEXT.schema)),
        (steps.Whole, Form("whole number or formula", {"type": ["integer", "string"]})),
        (Name, Form("text", {"type": ["string", "integer"]})),
        (Version, replace(_one_of(FORMAT_VERSION, "1.0"), words=f"`{FORMAT_VERSION}`")),
    )
}
_BOUNDS = {
    "ge": ("minimum", "≥"),
    "gt": ("exclusiveMinimum", ">"),
    "le": ("maximum", "≤"),
    "lt": ("exclusiveMaximum", "<"),
}


def _form_of(annotation: Any) -> Form:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _annotated_form(parts[0], parts[1:])
    if origin in (Union, UnionType):
        return _either(*map(_form_of, parts))
    if origin is Literal:
        return _one_of(*parts)
    if origin is dict:
        item = _form_of(parts[1])
        schema: Schema = {"type": "object", "additionalProperties": item.schema}
        return Form(
            f"{item.words}, by name" if item.sections else "mapping", schema, item.sections, ".NAME"
        )
    if origin in (tuple, list):
        item, count = _form_of(parts[0]), 0 if parts[-1] is ... or origin is list else len(parts)
        schema = {"type": "array", "items": item.schema}
        schema |= {"minItems": count, "maxItems": count} if count else {}
        words = f"list of {count}" if count else "list"
        return Form(f"{words}: {item.words}", schema, item.sections, ".0")
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return Form("keys", {"$ref": f"#/definitions/{annotation.__name__}"}, (annotation,))
    return _BUILT_IN_FORMS.get(annotation, _BUILT_IN_FORMS[Any])


def _annotated_form(annotation: Any, metadata: Sequence[object]) -> Form:
    """Return the form of a type that is annotated with pydantic's parsers and bounds."""
    marks = [
        m for mark in metadata for m in (mark.metadata if isinstance(mark, FieldInfo) else [mark])
    ]
    parsers = _parsers(marks)
    known = [_PARSER_FORMS[parser] for parser in parsers if parser in _PARSER_FORMS]
    form = _bounded(known[0] if known else _form_of(annotation), marks)
    if len(known) == len(parsers):
        return form
    # A key's own parser accepts more spellings, or one item in place of a list.
    if form.sections:
        return _either(form, Form("", form.schema.get("items", {})))
    return _either(form, Form("", {"type": ["string", "number", "array"]}))


def _bounded(form: Form, marks: Sequence[object]) -> Form:
    bounds = {name: getattr(m, name) for name in _BOUNDS for m in marks if hasattr(m, name)}
    if not bounds or "minimum" not in form.schema:
        return form
    shown = ", ".join(f"{_BOUNDS[name][1]} {bound:,.12g}" for name, bound in bounds.items())
    schema = form.schema | {_BOUNDS[name][0]: bound for name, bound in bounds.items()}
    return Form(f"{form.words} ({shown})", schema)


@dataclass(frozen=True)
class Key:
    name: str
    form: Form
    description: str
    required: bool
    default: object
    """The default as a file would spell it, or None if it is not a single value."""


def _suggesting(words: str, *examples: str) -> Form:
    return Form(words, {"type": "string", "examples": list(examples)})


def _bundled_name(kind: Kind) -> Form:
    return Form("text", {"type": ["string", "integer", "null"], "examples": [*bundled_files(kind)]})


_MODEL = r"^ *([A-Da-d]|[A-Za-z][A-Za-z0-9_-]+) *(\+ *[A-Da-d] *)?$"
_ALGORITHMS = ("auto", "native", *sorted({name for known in ALGORITHMS.values() for name in known}))
_PRESENT = Form("`true`", {})
_KEY_FORMS: dict[tuple[type[Section], str], Form] = {
    (Scenario, "cluster"): _either(
        _form_of(Cluster | None), _suggesting("a name or path", "local", *bundled_files("cluster"))
    ),
    (NodeGroup, "cpu"): _bundled_name("processor"),
    (accelerators.Accelerator, "profile"): _bundled_name("accelerator"),
    (StrategySpec, "model"): Form(
        "`A` to `D`, `auto`, a plugin's name, or a pair",
        _suggesting("", *"ABCD", "B+D", "auto").schema
        | {"pattern": _MODEL, "patternErrorMessage": "Expected A to D, auto, a plugin, or a pair."},
    ),
    (StrategySpec, "preset"): _either(_one_of(*PRESETS), _form_of(type(None))),
    (Checkpoints, "every"): replace(_form_of(Name | float), words="iterations, time or `best`"),
    (StepSpec, "algorithm"): _suggesting(_one_of(*_ALGORITHMS).words, *_ALGORITHMS),
    (StepSpec, "barrier"): _PRESENT,
    (StepSpec, "wait"): Form("`true` or a stream's name", {}),
    (StepSpec, "only"): Form(
        "number, range, formula or list", {"type": ["integer", "string", "array", "null"]}
    ),
}
"""Keys whose types do not tell how they are written."""


@functools.cache
def _docstrings(owner: type) -> dict[str, str]:
    """Read a class's attribute docstrings. Pydantic could, but would do so at every start."""
    try:
        (written,) = ast.parse(inspect.cleandoc("\n" + inspect.getsource(owner))).body
    except OSError:
        return {}
    return {
        ast.unparse(field.target): " ".join(str(after.value.value).split())
        for field, after in itertools.pairwise(getattr(written, "body", ()))
        if isinstance(field, ast.AnnAssign)
        and isinstance(after, ast.Expr)
        and isinstance(after.value, ast.Constant)
    }


def _written_default(field: FieldInfo) -> object:
    if not isinstance(field.default, str | int | float):
        return None
    writers = [mark.func for mark in field.metadata if isinstance(mark, PlainSerializer)]
    return functools.partial(writers[-1], field.default)() if writers else field.default


@functools.cache
def keys_of(section: type[Section]) -> tuple[Key, ...]:
    section.model_rebuild()
    owners = [owner for owner in reversed(section.__mro__) if issubclass(owner, Section)]
    described = {name: text for owner in owners for name, text in _docstrings(owner).items()}
    return tuple(
        Key(
            name,
            _KEY_FORMS.get((section, name)) or _annotated_form(field.annotation, field.metadata),
            field.description or described.get(name, ""),
            field.is_required() and (section, name) != (Scenario, "cluster"),
            _written_default(field),
        )
        for name, field in section.model_fields.items()
    )


def workload_kinds() -> dict[str, type[Section]]:
    workload = next(key for key in keys_of(Scenario) if key.name == "workload")
    return {
        kind: section
        for section in workload.form.sections
        for kind in get_args(section.model_fields["kind"].annotation)
    }


def sections_in(
    section: type[Section], path: str = "", outer: tuple[type[Section], ...] = ()
) -> Iterator[tuple[str, type[Section]]]:
    """Yield the section and all those inside it, each with the prefix of its dotted keys."""
    yield path, section
    for key in keys_of(section):
        for inner in key.form.sections:
            if inner not in (*outer, section):
                prefix = f"{path}{key.name}{key.form.step}."
                yield from sections_in(inner, prefix, (*outer, section))


_SHORTHANDS: dict[type[Section], Form] = {
    ComputeTime: _form_of(Time),
    Locks: _either(_form_of(Whole), _one_of(True)),
    StepSpec: _one_of("barrier", "wait"),
}
_WORKLOAD_KEY = Scenario, "workload"
_CAPITAL = "[A-Z]"
_BUILT_IN_MODEL = rf"^ *{_any_case(*'ABCD', 'auto')} *(\+|$)"
_PLUGIN_KIND = Form("", {"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_-]*$"})
"""A plugin's keys are not checked, because finding them would mean running its code."""


def _key_schema(key: Key) -> Schema:
    # Draft 7 ignores the siblings of a $ref.
    written = {"allOf": [key.form.schema]} if "$ref" in key.form.schema else key.form.schema
    described = {"description": key.description} if key.description else {}
    return written | described | ({} if key.default is None else {"default": key.default})


def _requiring(*names: str) -> Schema:
    """Require keys, unless some have capitals, since the loader accepts any letter case."""
    in_lower_case = {"propertyNames": {"not": {"pattern": _CAPITAL}}}
    return {"if": in_lower_case, "then": {"required": list(names)}} if names else {}


def _workload_schema(key: Key) -> Schema:
    """Select the schema by `kind`, which gives clearer errors than trying every schema."""
    kinds = workload_kinds()
    chosen = [
        {
            "if": {"properties": {"kind": _one_of(kind).schema}, "required": ["kind"]},
            "then": _form_of(section).schema,
        }
        for kind, section in kinds.items()
    ]
    return {
        "description": key.description,
        "type": "object",
        "properties": {"kind": _either(_one_of(*kinds), _PLUGIN_KIND).schema},
        "allOf": [_requiring("kind"), *chosen],
    }


def _section_schema(section: type[Section]) -> Schema:
    keys = keys_of(section)
    properties = {
        key.name: _workload_schema(key)
        if (section, key.name) == _WORKLOAD_KEY
        else _key_schema(key)
        for key in keys
    }
    mapping = {
        "type": "object",
        "properties": properties,
        "patternProperties": {_CAPITAL: {}},
        "additionalProperties": False,
    } | _requiring(*(key.name for key in keys if key.required))
    if section is StrategySpec:  # a plugin's keys go unchecked, like those of its workload
        built_in = {"properties": {"model": {"pattern": _BUILT_IN_MODEL}}}
        closed = {key: mapping.pop(key) for key in ("patternProperties", "additionalProperties")}
        known: Schema = {"properties": {key.name: True for key in keys}}
        for name in ParallelSettings.model_fields:  # a plugin may have a key of the same name
            known["properties"][name] = properties[name]
            properties[name] = {"description": properties[name]["description"]}
        return mapping | {"if": built_in, "then": known | closed}
    if section in _SHORTHANDS:
        return _either(Form("", mapping), _SHORTHANDS[section]).schema
    return mapping


def schema(kind: str = "scenario", *, out: str | Path | None = None, force: bool = False) -> Schema:
    """Return the JSON Schema (draft 7) of a "scenario", "cluster" or "study" file.

    `out` is a file to write, and `force` replaces it. The schema accepts everything that simmodel
    does, but does not check the rules that involve several keys.

    Example:
        >>> simmodel.schema("cluster")["properties"]["nodes"]["description"]
        'The nodes, with one entry for each type.'
    """
    if (root := FILES.get(str(kind).lower())) is None:
        raise InputError(f"there is no schema '{kind}'; {suggestion(str(kind), FILES)}")
    check_new(out, force)
    inner = dict.fromkeys(section for path, section in sections_in(root) if path)
    found: Schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"simmodel {kind.lower()}",
        **_section_schema(root),
        "definitions": {section.__name__: _section_schema(section) for section in inner},
    }
    text = json.dumps(found, indent=1)
    if out is not None:
        write_text(Path(out), text + "\n")
    return dict(json.loads(text))  # a copy, since the forms are shared
