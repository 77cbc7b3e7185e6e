"""Reading, validating and writing YAML files, with the file and line of every key for errors.

ruamel.yaml parses, limits the nesting, merges `<<` and converts scalars. The size checks here work
on its node tree, because its loaders expand merged keys before they could be counted.
"""

from __future__ import annotations

import copy
import functools
import io
import itertools
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import SafeRepresenter

from .errors import InputError, Key, dotted
from .files import read_text
from .section import KeyProblem, Section

S = TypeVar("S", bound=Section)

_MAX_FILE_BYTES = 16 * 10**6
_MAX_DEPTH = 40
_MAX_ALIASED_CHARACTERS = 2_000_000
_TOO_DEEP = f"values are nested more than {_MAX_DEPTH} deep, counting aliases"
_CLEARER_MESSAGES = {
    "maximum depth": _TOO_DEEP,
    "'\\t'": "not valid YAML: found a tab; YAML is indented with spaces",
    "'`'": "not valid YAML: found a backtick; remove any ``` lines that were copied with the text",
    "another document": "not valid YAML: this --- starts a second document; only one is allowed",
}
"""Replacements for ruamel.yaml's messages, by a substring of the original."""
_EXPECTED = {
    "model_type": "keys with values",
    "model_attributes_type": "keys with values",
    "dict_type": "keys with values",
    "tuple_type": "a list",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}
"""What a message says was expected, by pydantic's type of error."""
_LISTS_OF_ONE = (("cluster", "nodes"), ("cluster", "stragglers"))
"""Lists whose only item may be written without the list. A dotted key may still index them."""
_PLAIN_TAGS = (":int", ":float", ":bool", ":null")
_CASE_SENSITIVE_MAPPINGS = ("options", "kernels", "devices")
"""Mappings whose keys are the user's own names."""
_KEPT_AS_TEXT = re.compile(r"0\d+|[1-9]\d{0,2}\.000")
"""Stays text: as numbers, the name 007 and 50.000 (fifty thousand) would lose their zeros."""
_INNER_BLANKS = re.compile(r"(?m)(?<=\S)[ \t]++|^[ \t]++(?=#|$)")

# Between brackets a comma separates values, so a number that holds one would be read as two.
_SPLIT_IN_MAPPING = re.compile(r"-?\d+,\d[^,}\n]*")
_SPLIT_IN_TIGHT_LIST = re.compile(r"-?[1-9]\d{0,2},0\d\d(?!\d)")
"""[4,100] is two values, but [10,000] is not."""
_SPLIT_IN_SPACED_LIST = re.compile(r"-?\d+,\d{3}(?!\d)|(?<!\d,)-?\d+,\d++(?!,\d)")
"""In [1,500, 20] and [0,5, 1,5] the spaces show that some commas were not meant to separate."""


def _normalize_key(name: str, parent: Key) -> str:
    """Return a key in lower case, unless it is a name that the user chose."""
    return name if parent and parent[-1] in _CASE_SENSITIVE_MAPPINGS else name.lower()


def parse_yaml(text: str, name: str) -> tuple[Any, dict[Key, str]]:
    """Return the value of a YAML text, and the file and line of each key in it."""
    # Editors and web pages leave tabs and no-break spaces that the parser would stop at.
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    if "\t" in text:
        text = _INNER_BLANKS.sub(lambda blanks: " " * len(blanks[0]), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Reader(text, name).read()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = f"not valid YAML: {error.problem or error.context}"
        if error.context and error.context_mark and error.context_mark.line != mark.line:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        clearer = (message for part, message in _CLEARER_MESSAGES.items() if part in problem)
        raise InputError(next(clearer, problem), where=f"{name}:{mark.line + 1}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = f"not valid YAML: found the character {chr(error.character)!r}"
        raise InputError(problem, where=f"{name}:{line}") from None
    except RecursionError:
        raise InputError(_TOO_DEEP, where=name) from None
    except (YAMLError, ValueError, LookupError, OverflowError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"not valid YAML: {cause:.200}", where=name) from None


class _Reader:
    """Converts one YAML text to dicts, lists and scalars, and records each key's line."""

    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = text, name
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.max_depth = _MAX_DEPTH + 1
        self._places: dict[Key, str] = {}
        self._sizes: dict[Node, int] = {}
        self._aliased_characters = 0

    def read(self) -> tuple[Any, dict[Key, str]]:
        if (root := self._yaml.compose(self._text)) is None:
            return None, {}
        self._check(root, ())
        return self._value(root, (), root), self._places

    def _place(self, node: Node) -> str:
        return f"{self._name}:{node.start_mark.line + 1}"

    def _check(self, node: Node, key: Key) -> int:
        """Check a node once. Return its approximate length in characters with aliases expanded."""
        if len(key) > _MAX_DEPTH:
            raise InputError(_TOO_DEEP, where=self._place(node))
        if node in self._sizes:
            self._aliased_characters += self._sizes[node]
            if self._aliased_characters > _MAX_ALIASED_CHARACTERS:
                problem = f"aliases expand to more than {_MAX_ALIASED_CHARACTERS:,} characters"
                raise InputError(f"{problem} in all", where=self._place(node))
            return self._sizes[node]
        if str(node.tag).startswith("!"):
            problem = f"tags such as {node.tag!s:.40} are not read; write the value in place"
            raise InputError(problem, where=self._place(node), key=key)
        size = 2 + len(node.value)
        if isinstance(node, MappingNode):
            size += self._check_mapping(node, key)
        elif isinstance(node, SequenceNode):
            size += self._check_list(node, key)
        self._sizes[node] = size
        return size

    def _check_list(self, node: SequenceNode, key: Key) -> int:
        is_spaced = any(
            one.end_mark.line == other.start_mark.line
            and other.start_mark.index - one.end_mark.index > 1
            for one, other in itertools.pairwise(node.value)
        )
        split = _SPLIT_IN_SPACED_LIST if is_spaced else _SPLIT_IN_TIGHT_LIST
        for item in node.value:
            self._refuse_split_number(split, item, key)
        return sum(self._check(item, (*key, index)) for index, item in enumerate(node.value))

    def _check_mapping(self, node: MappingNode, key: Key) -> int:
        size, earlier = 0, dict[str, Node]()
        for name_node, item in node.value:
            if not isinstance(name_node, ScalarNode):
                problem = "found a list or a mapping in place of a key; is this a template?"
                raise InputError(problem, where=self._place(name_node), key=key)
            name = _normalize_key(name_node.value, key)
            if name in earlier:
                problem = f"this key is repeated; it first appears at {self._place(earlier[name])}"
                raise InputError(problem, where=self._place(name_node), key=(*key, name))
            earlier[name] = name_node
            self._refuse_split_number(_SPLIT_IN_MAPPING, item, (*key, name))
            size += self._check(name_node, key) + self._check(item, (*key, name))
        return size

    def _refuse_split_number(self, split: re.Pattern[str], node: Node, key: Key) -> None:
        """Refuse a number such as 1,500 that YAML has split into two values at its comma."""
        number, end = split.match(self._text, node.start_mark.index), node.end_mark.index
        if number and number.end() > end and self._text[end] == ",":
            problem = f"the comma in '{number[0].strip():.40}' is ambiguous between brackets; "
            problem += "leave it out, use a point, or put a space after it"
            raise InputError(problem, where=self._place(node), key=key)

    def _value(self, node: Node, key: Key, written_at: Node) -> Any:
        if len(key) > _MAX_DEPTH:
            raise InputError(_TOO_DEEP, where=self._place(node))
        self._places[key] = self._place(written_at)
        if isinstance(node, SequenceNode):
            return [self._value(item, (*key, n), item) for n, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            self._yaml.constructor.flatten_mapping(node)  # merged keys first, so that its own win
            pairs = {_normalize_key(pair[0].value, key): pair for pair in node.value}
            return {name: self._value(item, (*key, name), at) for name, (at, item) in pairs.items()}
        if str(node.tag).endswith(_PLAIN_TAGS) and not _KEPT_AS_TEXT.fullmatch(node.value):
            return self._yaml.constructor.construct_object(node)
        return node.value


@dataclass
class Origins:
    """Where each key was written: a file and line, or a flag."""

    places: dict[Key, str] = field(default_factory=dict)

    def of(self, key: Key) -> str | None:
        """Return where `key` was written, or else where its nearest parent was."""
        parents = (key[:length] for length in range(len(key), -1, -1))
        return next((self.places[parent] for parent in parents if parent in self.places), None)

    def replaced(self, key: Key, part: Origins) -> Origins:
        """Return these origins, with those at and below `key` replaced by `part`."""
        kept = {old: at for old, at in self.places.items() if old[: len(key)] != key}
        return Origins(kept | {key + new: at for new, at in part.places.items()})

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Add the file and line to any `InputError` that has only a key."""
        try:
            yield
        except InputError as error:
            if error.where is None and error.key:
                error.where = self.of(error.key)
            raise


@dataclass
class Document:
    """A YAML value that is not yet validated, with the origin of each of its keys."""

    value: Any
    origins: Origins

    @classmethod
    def given(cls, value: object, place: str) -> Document:
        """Wrap a value from Python or from a flag. All its keys have the origin `place`."""
        return cls(_to_builtin(value), Origins({(): place}))

    def put(self, key: Key, part: Document) -> None:
        """Set the value at `key`, creating the mappings that lead to it. None removes the key."""
        place = part.origins.of(())
        holder, path = self.value, list[str | int]()
        for depth, name in enumerate(key, start=1):
            slot = _slot(holder, name, tuple(path), place)
            if (*path, slot) in _LISTS_OF_ONE and isinstance(holder.get(slot), dict):
                following = str(key[depth]) if depth < len(key) else ""
                holder[slot] = [holder[slot]] if following.isdigit() else holder[slot]
            path.append(slot)
            if depth == len(key) and part.value is None and isinstance(holder, dict):
                holder.pop(slot, None)
                return
            if depth == len(key):
                holder[slot] = part.value
            elif isinstance(holder, dict) and holder.get(slot) is None:
                holder[slot] = {}
                self.origins.places[tuple(path)] = str(place)
            holder = holder[slot]
        self.origins = self.origins.replaced(tuple(path), part.origins)


def _slot(holder: object, name: str | int, path: Key, place: str | None) -> str | int:
    if isinstance(holder, dict):
        return _normalize_key(str(name), path)
    if not isinstance(holder, list):
        raise InputError(f"{dotted(path)} is {holder!r:.60}, and has no keys inside", where=place)
    if not re.fullmatch("[0-9]{1,9}", str(name)) or int(name) >= len(holder):
        problem = f"{dotted(path)} is a list of {len(holder)}, counted from 0; found '{name}'"
        raise InputError(problem, where=place)
    return int(name)


def _to_builtin(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)
    if isinstance(value, Mapping):
        return {key: _to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_builtin(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


@functools.lru_cache(maxsize=64)
def _parse(text: str, name: str) -> Document:
    value, places = parse_yaml(text, name)
    return Document(value, Origins({(): f"{name}:1"} | places))


def read_document(path: Path) -> Document:
    """Read a YAML file that holds a mapping."""
    parsed = _parse(read_text(path, _MAX_FILE_BYTES), str(path))
    if not isinstance(parsed.value, dict):
        found = "nothing" if parsed.value is None else f"{str(parsed.value)[:40]!r}"
        raise InputError(f"expected keys with values, found {found}", where=f"{path}:1")
    return Document(_to_builtin(parsed.value), Origins(dict(parsed.origins.places)))


def parse_value(text: str, flag: str) -> Any:
    """Parse a value from the command line as it would be parsed in a file."""
    try:
        return copy.deepcopy(_parse(text, flag).value)
    except InputError as error:
        raise InputError(error.problem, where=flag) from None


def _represent_list(representer: Any, items: list[Any]) -> Any:
    """Write lists of short values on one line, and other lists with one item per line."""
    in_line = all(not isinstance(item, dict | list) and len(str(item)) < 40 for item in items)
    return representer.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=in_line)


class _Representer(SafeRepresenter):
    """A private subclass, because ruamel.yaml registers representers on the class."""


_Representer.add_representer(list, _represent_list)


def to_yaml(value: object) -> str:
    """Return a value as YAML, with its keys in their order."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 400
    stream = io.StringIO()
    yaml.dump(_to_builtin(value), stream)
    return stream.getvalue()


def validate_document(schema: type[S], document: Document) -> S:
    """Validate a document, and raise its first problem as an `InputError` with file and line."""
    try:
        return schema.model_validate(document.value)
    except ValidationError as error:
        details = error.errors()[0]
    key = _key_of(details, document.value)
    context = details.get("ctx", {})
    if isinstance(cause := context.get("error"), KeyProblem):
        key += (cause.key,)
    elif "discriminator" in context:
        key += ("kind",)
    raise InputError(_problem(details), where=document.origins.of(key), key=key)


def _key_of(details: ErrorDetails, value: Any) -> Key:
    """Return the key of a pydantic error, without the steps that name a branch of a union."""
    key: list[str | int] = []
    steps = list(details["loc"])
    if steps[:1] == ["workload"]:
        del steps[1:2]  # the kind, which may also be the name of a key
    for step in steps:
        in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, dict) and step in value):
            key.append(step)
            value = value[step]
    if details["type"] == "missing":
        key.append(details["loc"][-1])
    return tuple(key)


def _problem(details: ErrorDetails) -> str:
    context, kind = details.get("ctx", {}), details["type"]
    found = "nothing" if details["input"] is None else f"{details['input']!r:.60}"
    if "error" in context:
        return str(context["error"]).replace("found None", "found nothing")
    if kind in ("missing", "union_tag_not_found"):
        return "this is missing"
    if kind == "union_tag_invalid":
        tag = "nothing" if context["tag"] == "None" else repr(context["tag"])
        return f"found {tag}, expected one of {context['expected_tags']}"
    if kind in ("too_short", "too_long"):
        bound = "at least {min_length}" if kind == "too_short" else "at most {max_length}"
        return f"found {found}, expected a list of {bound.format(**context)}"
    return f"found {found}, expected " + _EXPECTED.get(
        kind, details["msg"].removeprefix("Input should be ").replace("greater", "a value greater")
    ).replace("less", "a value less")
