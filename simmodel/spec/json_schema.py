"""JSON Schemas of users' files, with which an editor completes and checks them.

The keys of users' files, with their forms, their defaults and what their docstrings say.

How a value of each type may be written: in words for people, and as JSON Schema for editors.

Pydantic's own schema describes values once they are parsed, and would refuse `10 GB` for a size.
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
from .cluster import Checkpoints, Cluster
from .collectives import ALGORITHMS
from .errors import InputError, suggestion
from .files import write_text
from .outputs import check_new
from .scenario import Scenario
from .section import FORMAT_VERSION, Name, Section, Version
from .steps import ComputeTime, Locks, StepSpec, Time, Whole
from .strategy import PRESETS, StrategySpec
from .studies import StudyFile

Schema: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Form:
    words: str
    schema: Schema
    sections: tuple[type[Section], ...] = ()
    """Those that the value may be, or hold."""
    step: str = ""
    """From the value to such a section, in a dotted key: `.0` in a list."""


def any_case(*words: str) -> str:
    """A pattern for any of the words. JSON Schema's patterns take no flags."""
    letters = ((f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in w) for w in words)
    return f"({'|'.join(map(''.join, letters))})"


def either(*forms: Form) -> Form:
    choices = [choice for form in forms for choice in form.schema.get("anyOf", [form.schema])]
    return Form(
        " or ".join(dict.fromkeys(form.words for form in forms if form.words)),
        {"anyOf": choices},
        tuple(section for form in forms for section in form.sections),
        max(form.step for form in forms),
    )


def one_of(*values: object) -> Form:
    """Editors offer the values as they are spelled here."""
    shown = ", ".join(f"`{str(v).lower() if isinstance(v, bool) else v}`" for v in values)
    spelled = {"type": "string", "pattern": f"^{any_case(*map(str, values))}$"}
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
    "pattern": f"^{any_case('true', 'false', 'yes', 'no', 'on', 'off', *'tfyn01')}$",
}
_PLAIN: dict[object, Form] = {
    str: _TEXT,
    int: _WHOLE,
    float: _NUMBER,
    bool: Form("`true`, `false`", {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, _YES_OR_NO]}),
    NoneType: Form("", {"type": "null"}),
    Any: Form("any value", {}),
}
_WRITTEN: dict[object, Form] = {
    _parsers(get_args(alias))[0]: form
    for alias, form in (
        (units.Bytes, _quantity("size", "10 MB", any_case("b", "byte", "bytes", "bit", "bits"))),
        (units.Rate, _quantity("rate", "10 Gbit/s", rf"(/\s*|[pP]){any_case('s', 'sec')}")),
        (units.Seconds, _quantity("time", "10 ms", "[a-zA-Z]")),
        (units.Share, _bare("share", "10% or 0.1", "number", "%")),
        (units.Index, _WHOLE),
        (units.Number, _bare("number", "0.5", "number")),
        (accelerators.Flops, _quantity("FLOP/s", "19.5 TFLOP/s", "[sS]")),
        (accelerators.Hertz, _quantity("frequency", "250 MHz", "[zZ]")),
        (steps.Size, Form("size or formula", {"type": ["string", "object"]})),
        (steps.Time, Form("time or formula", _TEXT.schema)),
        (steps.Whole, Form("whole number or formula", {"type": ["integer", "string"]})),
        (Name, Form("text", {"type": ["string", "integer"]})),
        (Version, replace(one_of(FORMAT_VERSION, "1.0"), words=f"`{FORMAT_VERSION}`")),
    )
}
_BOUNDS = {
    "ge": ("minimum", "≥"),
    "gt": ("exclusiveMinimum", ">"),
    "le": ("maximum", "≤"),
    "lt": ("exclusiveMaximum", "<"),
}


def form_of(annotation: Any) -> Form:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return marked(parts[0], parts[1:])
    if origin in (Union, UnionType):
        return either(*map(form_of, parts))
    if origin is Literal:
        return one_of(*parts)
    if origin is dict:
        item = form_of(parts[1])
        schema: Schema = {"type": "object", "additionalProperties": item.schema}
        return Form(
            f"{item.words}, by name" if item.sections else "mapping", schema, item.sections, ".NAME"
        )
    if origin in (tuple, list):
        item, count = form_of(parts[0]), 0 if parts[-1] is ... or origin is list else len(parts)
        schema = {"type": "array", "items": item.schema}
        schema |= {"minItems": count, "maxItems": count} if count else {}
        words = f"list of {count}" if count else "list"
        return Form(f"{words}: {item.words}", schema, item.sections, ".0")
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return Form("keys", {"$ref": f"#/definitions/{annotation.__name__}"}, (annotation,))
    return _PLAIN.get(annotation, _PLAIN[Any])


def marked(annotation: Any, metadata: Sequence[object]) -> Form:
    """The form of a type with pydantic's parsers and bounds on it."""
    marks = [
        m for mark in metadata for m in (mark.metadata if isinstance(mark, FieldInfo) else [mark])
    ]
    parsers = _parsers(marks)
    known = [_WRITTEN[parser] for parser in parsers if parser in _WRITTEN]
    form = _bounded(known[0] if known else form_of(annotation), marks)
    if len(known) == len(parsers):
        return form
    # A parser of the key's own takes further spellings, or one item in place of a list.
    if form.sections:
        return either(form, Form("", form.schema.get("items", {})))
    return either(form, Form("", {"type": ["string", "number", "array"]}))


def _bounded(form: Form, marks: Sequence[object]) -> Form:
    bounds = {name: getattr(m, name) for name in _BOUNDS for m in marks if hasattr(m, name)}
    if not bounds or "minimum" not in form.schema:
        return form
    shown = ", ".join(f"{_BOUNDS[name][1]} {bound:,.12g}" for name, bound in bounds.items())
    schema = form.schema | {_BOUNDS[name][0]: bound for name, bound in bounds.items()}
    return Form(f"{form.words} ({shown})", schema)


FILES: dict[str, type[Section]] = {"scenario": Scenario, "cluster": Cluster, "study": StudyFile}


@dataclass(frozen=True)
class Key:
    name: str
    form: Form
    description: str
    required: bool
    default: object
    """As a file would have it. None where it is no single value."""


def _suggesting(words: str, *examples: str) -> Form:
    return Form(words, {"type": "string", "examples": list(examples)})


_MODEL = r"^ *([A-Da-d]|[A-Za-z][A-Za-z0-9_-]+) *(\+ *[A-Da-d] *)?$"
_ALGORITHMS = ("auto", "native", *sorted({name for known in ALGORITHMS.values() for name in known}))
_PRESENT = Form("`true`", {})
_OWN_FORMS: dict[tuple[type[Section], str], Form] = {
    (Scenario, "cluster"): either(form_of(Cluster | None), _suggesting("a name or path", "local")),
    (StrategySpec, "model"): Form(
        "`A` to `D`, `auto`, a plugin's name, or a pair",
        _suggesting("", *"ABCD", "B+D", "auto").schema
        | {"pattern": _MODEL, "patternErrorMessage": "Expected A to D, auto, a plugin, or a pair."},
    ),
    (StrategySpec, "preset"): either(one_of(*PRESETS), form_of(type(None))),
    (Checkpoints, "every"): replace(form_of(Name | float), words="iterations, time or `best`"),
    (StepSpec, "algorithm"): _suggesting(one_of(*_ALGORITHMS).words, *_ALGORITHMS),
    (StepSpec, "barrier"): _PRESENT,
    (StepSpec, "wait"): Form("`true` or a stream's name", {}),
    (StepSpec, "only"): Form(
        "number, range, formula or list", {"type": ["integer", "string", "array", "null"]}
    ),
}
"""Keys whose types do not tell how they are written."""


@functools.cache
def _docstrings(owner: type) -> dict[str, str]:
    """Pydantic could read them, but would do so at every start."""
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
            _OWN_FORMS.get((section, name)) or marked(field.annotation, field.metadata),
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
    section: type[Section], path: str = "", around: tuple[type[Section], ...] = ()
) -> Iterator[tuple[str, type[Section]]]:
    """It and all those inside it, each with the start of its dotted keys."""
    yield path, section
    for key in keys_of(section):
        for inner in key.form.sections:
            if inner not in (*around, section):
                yield from sections_in(
                    inner, f"{path}{key.name}{key.form.step}.", (*around, section)
                )


_SHORTHANDS: dict[type[Section], Form] = {
    ComputeTime: form_of(Time),
    Locks: either(form_of(Whole), one_of(True)),
    StepSpec: one_of("barrier", "wait"),
}
_CAPITAL = "[A-Z]"
_BUILT_IN_MODEL = rf"^ *{any_case(*'ABCD', 'auto')} *(\+|$)"
_PLUGINS_KIND = Form("", {"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_-]*$"})
"""Its keys go unchecked, since to learn them would be to run its code."""


def _of_key(key: Key) -> Schema:
    # Draft 7 ignores all that stands beside a reference.
    written = {"allOf": [key.form.schema]} if "$ref" in key.form.schema else key.form.schema
    described = {"description": key.description} if key.description else {}
    return written | described | ({} if key.default is None else {"default": key.default})


def _requiring(*names: str) -> Schema:
    """The loader takes keys in any letter case. Those with capitals pass here unchecked."""
    in_lower_case = {"propertyNames": {"not": {"pattern": _CAPITAL}}}
    return {"if": in_lower_case, "then": {"required": list(names)}} if names else {}


def _of_workload(key: Key) -> Schema:
    """An editor's complaints are clearer when the kind picks a schema, than when all are tried."""
    kinds = workload_kinds()
    chosen = [
        {
            "if": {"properties": {"kind": one_of(kind).schema}, "required": ["kind"]},
            "then": form_of(section).schema,
        }
        for kind, section in kinds.items()
    ]
    return {
        "description": key.description,
        "type": "object",
        "properties": {"kind": either(one_of(*kinds), _PLUGINS_KIND).schema},
        "allOf": [_requiring("kind"), *chosen],
    }


def _of_section(section: type[Section]) -> Schema:
    keys = keys_of(section)
    mapping = {
        "type": "object",
        "properties": {
            key.name: (_of_workload if (section, key.name) == (Scenario, "workload") else _of_key)(
                key
            )
            for key in keys
        },
        "patternProperties": {_CAPITAL: {}},
        "additionalProperties": False,
    } | _requiring(*(key.name for key in keys if key.required))
    if section is StrategySpec:  # a plugin's keys go unchecked, like those of its workload
        built_in = {"properties": {"model": {"pattern": _BUILT_IN_MODEL}}}
        closed = {key: mapping.pop(key) for key in ("patternProperties", "additionalProperties")}
        known = {"properties": {key.name: True for key in keys}}
        return mapping | {"if": built_in, "then": known | closed}
    if section in _SHORTHANDS:
        return either(Form("", mapping), _SHORTHANDS[section]).schema
    return mapping


def schema(kind: str = "scenario", *, out: str | Path | None = None, force: bool = False) -> Schema:
    """The JSON Schema (draft 7) of a `scenario`, `cluster` or `study`. `out` is a file to write.

    It accepts all that simmodel does. It does not know the rules between keys.
    """
    if (root := FILES.get(str(kind).lower())) is None:
        raise InputError(f"there is no schema '{kind}'; {suggestion(str(kind), FILES)}")
    check_new(out, force)
    inner = dict.fromkeys(section for path, section in sections_in(root) if path)
    found: Schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"simmodel {kind.lower()}",
        **_of_section(root),
        "definitions": {section.__name__: _of_section(section) for section in inner},
    }
    text = json.dumps(found, indent=1)
    if out is not None:
        write_text(Path(out), text + "\n")
    return dict(json.loads(text))  # a copy, since the forms are shared
