"""The keys that say how to read a data file, as the flags of `shape`."""

from __future__ import annotations

import re
from typing import Any

from ..spec.errors import InputError
from ..spec.yaml_reading import parse_yaml


def _column(word: str) -> int | str:
    return int(word) if re.fullmatch("[0-9]{1,9}", word) else word


def _listed(text: str) -> list[int | str]:
    return [_column(word.strip()) for word in text.strip("[ ]").split(",")]


def _columns(text: str) -> Any:
    """From `row=a,column=b` or `modes=1,2,3,value=4`, or from YAML as in a scenario."""
    if "=" not in text:
        return parse_yaml(text, "--columns")[0]
    parts = (part.partition("=") for part in re.split(r",(?=\s*\w+\s*=)", text))
    lists = {key.strip(): _listed(value) for key, _, value in parts}
    return {key: each[0] if len(each) == 1 else each for key, each in lists.items()}


def read_flags(columns: str | None, label: str | None, ignore: list[str] | None) -> dict[str, Any]:
    return {
        "columns": None if columns is None else _columns(columns),
        "label": None if label is None else _column(label),
        "ignore": _listed(",".join(ignore)) if ignore else None,
    }


def _as_flag(advice: re.Match[str]) -> str:
    key, value = advice[1], advice[2].strip("{[]}").replace(": ", "=").replace(", ", ",")
    if key == "header":
        return "--header" if value == "true" else "--no-header"
    return f"--{key} {value}"


def with_flags(error: InputError) -> InputError:
    """The same refusal, with a flag wherever it names a key."""
    problem = re.sub(r"`(format|columns|label|ignore|header): ([^`]+)`", _as_flag, error.problem)
    problem = problem.replace("`columns`", "--columns")
    key = [str(part) for part in error.key if part != "workload"]
    return InputError(
        problem, where=error.where or " ".join([f"--{key[0]}", *key[1:]] if key else ())
    )
