"""YAML text as plain values, with the line of each key, and within limits.

ruamel.yaml parses, limits the nesting, merges `<<` and converts scalars. The checks here work on
its tree of nodes, because its loaders write out merged keys before they can be counted.
"""

from __future__ import annotations

import itertools
import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from .errors import InputError, Key

_MAX_DEPTH = 40
_MAX_ALIASED_CHARACTERS = 2_000_000
_TOO_DEEP = f"values are nested more than {_MAX_DEPTH} deep, counting aliases"
_CLEARER_MESSAGES = {
    "maximum depth": _TOO_DEEP,
    "'\\t'": "not valid YAML: found a tab; YAML is indented with spaces",
    "'`'": "not valid YAML: found a backtick; remove any ``` lines that were copied with the text",
    "another document": "not valid YAML: this --- starts a second document, and a file holds one",
}
"""By a part of the library's own message."""
_PLAIN_TAGS = (":int", ":float", ":bool", ":null")
_OF_NAMES = ("options", "kernels", "devices")
"""Mappings whose keys are the user's own names."""
_KEPT_AS_TEXT = re.compile(r"0\d+|[1-9]\d{0,2}\.000")
"""As numbers, the name 007 would lose its zeros, and so would 50.000 meant as fifty thousand."""
_INNER_BLANKS = re.compile(r"(?m)(?<=\S)[ \t]++|^[ \t]++(?=#|$)")

# Between brackets a comma separates values, so a number that holds one would be read as two.
_SPLIT_IN_MAPPING = re.compile(r"-?\d+,\d[^,}\n]*")
_SPLIT_IN_TIGHT_LIST = re.compile(r"-?[1-9]\d{0,2},0\d\d(?!\d)")
"""[4,100] is two values, but [10,000] is not."""
_SPLIT_IN_SPACED_LIST = re.compile(r"-?\d+,\d{3}(?!\d)|(?<!\d,)-?\d+,\d++(?!,\d)")
"""In [1,500, 20] and [0,5, 1,5] the spaces show that some commas were not meant to separate."""


def spelled_key(name: str, parent: Key) -> str:
    """Keys may have any letter case."""
    return name if parent and parent[-1] in _OF_NAMES else name.lower()


def parse_yaml(text: str, name: str) -> tuple[Any, dict[Key, str]]:
    """The value, and where each of its keys stands."""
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
        """Check a node once. Return about how many characters it has with aliases written out."""
        if len(key) > _MAX_DEPTH:
            raise InputError(_TOO_DEEP, where=self._place(node))
        if node in self._sizes:
            self._aliased_characters += self._sizes[node]
            if self._aliased_characters > _MAX_ALIASED_CHARACTERS:
                problem = f"aliases stand for more than {_MAX_ALIASED_CHARACTERS:,} characters"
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
            name = spelled_key(name_node.value, key)
            if name in earlier:
                problem = f"this key is repeated; it first stands at {self._place(earlier[name])}"
                raise InputError(problem, where=self._place(name_node), key=(*key, name))
            earlier[name] = name_node
            self._refuse_split_number(_SPLIT_IN_MAPPING, item, (*key, name))
            size += self._check(name_node, key) + self._check(item, (*key, name))
        return size

    def _refuse_split_number(self, split: re.Pattern[str], node: Node, key: Key) -> None:
        """Refuse a value that is only the start of a number in the text."""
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
            pairs = {spelled_key(pair[0].value, key): pair for pair in node.value}
            return {name: self._value(item, (*key, name), at) for name, (at, item) in pairs.items()}
        if str(node.tag).endswith(_PLAIN_TAGS) and not _KEPT_AS_TEXT.fullmatch(node.value):
            return self._yaml.constructor.construct_object(node)
        return node.value
