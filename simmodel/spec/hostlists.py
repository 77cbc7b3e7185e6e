"""Host lists such as gpu[01-16],login1 are expanded by python-hostlist, within size limits."""

from __future__ import annotations

import math
import re

import hostlist

from .cluster import MAX_NODES
from .errors import InputError, Key

MAX_NAME_LENGTH = 255
_BRACKETS = re.compile(r"\[([^\[\]]*+)\]")
_BLANKS = re.compile(r"(?<!\s)\s++(?=[,\]-])|(?<=[,\[-])\s+")


def expand_hosts(expression: str, *, key: Key = (), where: str | None = None) -> list[str]:
    """Return the names in a host list, in the order written and without duplicates."""
    if "[" not in expression and "," not in expression:
        return [expression]
    count_hosts(expression, key=key, where=where)
    if "\n" in (compact := _BLANKS.sub("", expression.strip())):  # hostlist would drop the rest
        raise _host_list_error(
            compact.replace("\n", " "), "put a comma between its lines", key, where
        )
    try:
        if not (names := hostlist.expand_hostlist(compact)):
            raise hostlist.BadHostlist("it has no name")
    except (hostlist.BadHostlist, ValueError) as error:
        cause = str(error)
        if "too large" in cause:
            cause = f"one pattern may expand to {hostlist.MAX_SIZE:,} names; split it with commas"
        raise _host_list_error(expression, cause, key, where) from None
    return list(names)


def count_hosts(expression: str, *, key: Key = (), where: str | None = None) -> int:
    """Count the names, duplicates included, without expanding a list that may hold billions."""
    total = 0
    for name in re.finditer(r"(?:[^,\[]++|\[[^\]]*+\]?)++", expression):
        bare, ranges = name[0], []
        if "[" in bare:
            bare, ranges = _BRACKETS.sub("0", bare), _BRACKETS.findall(bare)
        if len(bare) > MAX_NAME_LENGTH:
            raise _host_list_error(
                expression, f"a name has over {MAX_NAME_LENGTH} characters", key, where
            )
        total += math.prod(map(_count_numbers, ranges))
        if total > MAX_NODES:
            raise _host_list_error(expression, f"more than {MAX_NODES:,} names", key, where)
    return total


def _count_numbers(ranges: str) -> int:
    """Count the numbers in ranges such as `1-4,7`. An absurdly long number counts as too many."""
    spans = re.findall(r"(\d++)(?:\s*+-\s*+(\d++))?", ranges)
    if any(len(number) > 18 for span in spans for number in span):
        return MAX_NODES + 1
    return sum(abs(int(last or first) - int(first)) + 1 for first, last in spans)


def _host_list_error(expression: str, cause: str, key: Key, where: str | None) -> InputError:
    problem = f"'{expression:.60}' is not a host list such as node[0-15]: {cause:.80}"
    return InputError(problem, key=key, where=where)
