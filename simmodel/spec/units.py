"""Quantities with units: parsing them, writing them to files, and formatting them for people."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

_QUANTITY = re.compile(r"([-+]?(?:\d[\d_]*+\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?)\s*+(.*)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:(?:[\s'’]\d{3})+|(?:,\d{3}){2,}|,\d{3}(?=\.\d))(?!\d)")
_DECIMAL_COMMA = re.compile(r"^(?![1-9]\d{0,2},\d{3}(?!\d))([-+]?\d++),(?=\d)")
"""Does not match 1,500, which may mean either 1.5 or 1500."""
_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "p": 10**15}
_PREFIXES = _DECIMAL | {f"{letter}i": 1024**n for n, letter in enumerate("kmgtp", start=1)}
_DATA_UNIT = re.compile(r"(?i)([kmgtp]i?)?(bytes?|bits?|b)(/s|/sec|ps)?")
_TIME_UNITS = {
    unit: Decimal(seconds)
    for seconds, units in {
        "1e-12": "ps",
        "1e-9": "ns nsec nanosecond nanoseconds",
        "1e-6": "us µs μs usec µsec μsec microsecond microseconds",
        "1e-3": "ms msec millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
    }.items()
    for unit in units.split()
}
_DISPLAY_BYTES = {"PB": 1e15, "TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1.0}
_DISPLAY_RATES = {f"{p}bit/s": 10.0**n / 8 for p, n in {"T": 12, "G": 9, "M": 6, "k": 3}.items()}
_DISPLAY_TIMES = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def split_quantity(value: object, example: str) -> tuple[Decimal, str]:
    """Return the number and the unit of a value. Errors show `example` as a valid one."""
    text = str(value).strip()
    plain = _DECIMAL_COMMA.sub(r"\1.", text)
    if grouped := _THOUSANDS.match(plain):
        plain = re.sub(r"\D", "", grouped[0]) + plain[grouped.end() :]
    match = _QUANTITY.fullmatch(plain)
    if match and match[2].startswith(","):
        raise ValueError(f"the comma in '{text}' is ambiguous; leave it out, or use a point")
    if not match:
        raise ValueError(f"found {value!r}, expected something like {example}")
    number = Decimal(match[1].replace("_", ""))
    if number < 0:
        raise ValueError(f"'{text}' is negative")
    if number > 1e30:
        raise ValueError(f"'{text}' is too large")
    return number, match[2]


def _with_unit(value: object, example: str) -> tuple[Decimal, str]:
    number, unit = split_quantity(value, example)
    if not unit:
        raise ValueError(f"{value} needs a unit, as in {example}")
    return number, unit


def refuse_thousands_point(value: object) -> None:
    """Refuse a number such as 50.000, which is fifty thousand to many people."""
    if match := re.match(r"\s*([1-9]\d{0,2})\.000(?![\deE])", str(value)):
        raise ValueError(f"the point in '{value}' is ambiguous; write {match[1]} or {match[1]}000")


def _parse_data(value: object, *, per_second: bool) -> Decimal:
    example = "'10 Gbit/s' or '70 MB/s'" if per_second else "'10 MB' or '4 GiB'"
    number, unit = _with_unit(value, example)
    match = _DATA_UNIT.fullmatch(unit.replace(" ", ""))
    if not match or bool(match[3]) != per_second:
        what = "rate" if per_second else "size"
        raise ValueError(f"'{unit}' is not a unit of {what}; write it like {example}")
    refuse_thousands_point(value)
    prefix, base = match[1] or "", match[2]
    # A small b is bits in "Gbps" and "Gb/s". In "Gb", "gb/s" and "GBPS" people mean either.
    is_clear = per_second and (match[3].lower() == "ps" or prefix[:1].isupper())
    if (base == "b" and not is_clear) or (base, match[3]) == ("B", "PS"):
        end = "/s" if per_second else ""
        raise ValueError(
            f"'{unit}' may mean bits or bytes; "
            f"write {prefix.capitalize()}B{end} or {prefix.capitalize()}bit{end}"
        )
    bits = base == "b" or base.lower().startswith("bit")
    return number * _PREFIXES[prefix.lower()] / (8 if bits else 1)


def parse_bytes(value: object) -> int:
    """Parse a size such as `10 MB` or `4 GiB` into bytes."""
    if (size := round(_parse_data(value, per_second=False))) > 2**53:
        raise ValueError(f"'{value}' is too large; the limit is 9 PB")
    return size


def parse_rate(value: object) -> float:
    """Parse a rate such as `10 Gbit/s` into bytes per second."""
    rate = float(_parse_data(value, per_second=True))
    if rate < 1e-9:
        raise ValueError(f"'{value}' is too small; a rate must be above zero")
    return rate


def parse_seconds(value: object) -> float:
    """Parse a time such as `10 ms` into seconds."""
    example = "'10 ms' or '2 h'"
    number, unit = _with_unit(value, example)
    if unit.lower() not in _TIME_UNITS:
        raise ValueError(f"'{unit}' is not a unit of time; write it like {example}")
    return float(number * _TIME_UNITS[unit.lower()])


def parse_share(value: object) -> float:
    """Parse a fraction, written as 10% or 0.1."""
    number, unit = split_quantity(value, "10% or 0.1")
    if unit == "%":
        return float(number / 100)
    if unit:
        raise ValueError(f"found {value!r}, expected something like 10% or 0.1")
    if number > 1:
        raise ValueError(f"{value} would be {float(number * 100):g}%; did you mean '{value}%'?")
    return float(number)


def parse_count(value: object) -> int:
    """Parse a whole number, which may be written as 50.5e6 or 1_000."""
    number, unit = split_quantity(value, "16 or 1e6")
    if unit or number != number.to_integral_value():
        raise ValueError(f"found {value!r}, expected a whole number, such as 4096 or 1e12")
    refuse_thousands_point(value)
    if number >= 2**63:
        raise ValueError(f"{value} is too large")
    return int(number)


def _parse_number(value: object) -> float:
    number, unit = split_quantity(value, "0.5")
    if unit:
        raise ValueError(f"found {value!r}, expected a plain number")
    return float(number)


def _unit_for(value: float, units: Mapping[str, float]) -> str:
    return next((unit for unit, size in units.items() if value >= size * 0.9995), list(units)[-1])


def _format_exact(value: float, units: Mapping[str, float]) -> str:
    """Use decimal arithmetic on the shortest repr, so that parsing returns `value` exactly."""
    unit = _unit_for(value, units) if value or "s" not in units else "s"
    number = Decimal(repr(value)) / Decimal(repr(units[unit]))
    return f"{number.normalize():f} {unit}"


def write_bytes(value: int) -> str:
    """Format a size for a file, without rounding."""
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value % size == 0 and value % 1000:
            return f"{value // size} {unit}"
    return _format_exact(value, _DISPLAY_BYTES)


def write_rate(value: float) -> str:
    """Format bytes per second for a file, without rounding."""
    return _format_exact(value, _DISPLAY_RATES)


def write_byte_rate(value: float) -> str:
    """Format bytes per second for a file in those units, without rounding."""
    return f"{_format_exact(value, _DISPLAY_BYTES)}/s"


def write_seconds(value: float) -> str:
    """Format a time for a file, without rounding."""
    return _format_exact(value, _DISPLAY_TIMES)


def _format_rounded(value: float, units: Mapping[str, float]) -> str:
    unit = _unit_for(abs(value), units)
    number = value / units[unit]
    return f"{number:.3g} {unit}" if abs(number) < 999.5 else f"{number:,.0f} {unit}"


def show_bytes(value: float) -> str:
    """Format a size for people, to three digits."""
    return _format_rounded(value, _DISPLAY_BYTES)


def show_rate(value: float) -> str:
    """Format bytes per second for people, to three digits and in bits."""
    return _format_rounded(value, _DISPLAY_RATES)


def show_seconds(value: float) -> str:
    """Format a time for people, to three digits."""
    if math.isclose(value, 0, abs_tol=1e-13):
        return "0 s"
    if abs(value) < 600:
        return _format_rounded(value, _DISPLAY_TIMES)
    text = _format_rounded(value, {"days": 86400.0, "h": 3600.0, "min": 60.0})
    return "1 day" if text == "1 days" else text


Bytes = Annotated[int, BeforeValidator(parse_bytes), PlainSerializer(write_bytes)]
Rate = Annotated[float, BeforeValidator(parse_rate), PlainSerializer(write_rate)]
ByteRate = Annotated[float, BeforeValidator(parse_rate), PlainSerializer(write_byte_rate)]
"""A rate that is usually quoted in bytes per second, such as a memory's or a disk's."""
Seconds = Annotated[float, BeforeValidator(parse_seconds), PlainSerializer(write_seconds)]
Share = Annotated[
    float,
    BeforeValidator(parse_share),
    PlainSerializer(lambda share: share if share <= 1 else f"{Decimal(repr(share)) * 100:f}%"),
]
Index = Annotated[int, BeforeValidator(parse_count)]
Count = Annotated[int, Field(ge=1), BeforeValidator(parse_count)]
Number = Annotated[float, BeforeValidator(_parse_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_parse_number)]
MAX_ITERATIONS = 10**7
Iterations = Annotated[int, Field(ge=1, le=MAX_ITERATIONS), BeforeValidator(parse_count)]
"""Bounded, because a result lists the time of every iteration."""


def show_number(value: float) -> str:
    """Format a number for a table, to three digits, such as `1,320,000`."""
    return f"{float(f'{value:.3g}'):,.15g}"


def show_count(value: float) -> str:
    """Format a number for a sentence, to three digits, such as `14,700` or `2 trillion`."""
    if (rounded := float(f"{value:.3g}")) < 1e6:
        return show_number(rounded)
    return _format_rounded(rounded, {"trillion": 1e12, "billion": 1e9, "million": 1e6})


def format_count(count: int | None, thing: str) -> str:
    """Return a count with its noun, such as `1 node` or `1,024 nodes`."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def as_sentence(text: str) -> str:
    """Return a message with a full stop, unless it already ends as a sentence does."""
    return text if text.endswith((".", "?")) else f"{text}."


def show_chance(chance: float) -> str:
    """Return a probability, rounded down, so that one just short of 90% never reads as 90%."""
    if 0 < chance < 0.01:
        return "under 1%"
    return f"{math.floor(1000 * chance) / 10:g}%" if chance > 0.99 else f"{int(100 * chance)}%"


def show_cost(cost: float, currency: str | None) -> str:
    """Format a cost for people. A large one has no cents."""
    amount = f"{cost:,.{2 if cost < 1e5 else 0}f}" if cost >= 1 else f"{cost:.3g}"
    return f"{amount} {currency}" if currency else amount
