"""Parsing and formatting of text inputs."""

import math
import re
from collections.abc import Mapping

from corecalc.errors import InputError


def parse_number(text: str) -> float:
    """Parse `text` as a finite number. Whole values become int, which integer settings require."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError("bad-number", f"{text.strip()} is not a number.")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def parse_numbers(text: str) -> tuple[float, ...]:
    return tuple(parse_number(part) for part in re.split(r"[,;\s]+", text) if part)


def parse_integer_ranges(text: str) -> tuple[int, ...]:
    """Parse `text` such as "3, 7-9" into (3, 7, 8, 9)."""
    values: list[int] = []
    for part in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*[-–]\s*", "-", text))):
        if not (match := re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", part)):
            raise InputError("bad-number", f"{part} is not a whole number, or a range such as 1-20.")
        if int(match[2] or match[1]) < int(match[1]):
            raise InputError("bad-range", f"The range {part} must ascend.")
        values += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(dict.fromkeys(values))


def format_integer_ranges(values: tuple[int, ...]) -> str:
    starts = sorted(set(values) - {v + 1 for v in values})
    ends = sorted(set(values) - {v - 1 for v in values})
    return ", ".join(f"{a}-{b}" if b > a else str(a) for a, b in zip(starts, ends))


def format_assignments(table: Mapping[str, str]) -> str:
    """Format `table` in the syntax of `parse_inputs` and `parse_derived`."""
    return "; ".join(f"{name} = {text}" for name, text in table.items())


def parse_inputs(text: str) -> dict[str, str]:
    """Parse `text` such as "a_fm = 0.0884(6); Z = 1" into values by name."""
    inputs: dict[str, str] = {}
    for part in filter(str.strip, text.split(";")):
        name, _, value = (piece.strip() for piece in part.partition("="))
        if not (name and value):
            message = f"{part.strip()} needs a name and a value, as in a_fm = 0.0884(6)."
            raise InputError("bad-input", message, setting="inputs")
        if name in inputs:
            raise InputError("name-conflict", f"Two inputs are named {name}. Rename one of them.", setting="inputs")
        inputs[name] = value
    return inputs


def parse_derived(text: str) -> dict[str, str]:
    """Parse `text` such as "gap = E1 - E0; 2*E0" into expressions by name. The default name is f and the index."""
    derived: dict[str, str] = {}
    for index, part in enumerate(filter(str.strip, text.split(";")), 1):
        name, _, expression = (piece.strip() for piece in part.rpartition("="))
        name = name or f"f{index}"
        if not expression:
            message = f"{part.strip()} has no expression, as in gap = E1 - E0."
            raise InputError("bad-expression", message, setting="derived")
        if name in derived:
            message = f"Two derived quantities are named {name}. Rename one of them."
            raise InputError("name-conflict", message, setting="derived")
        derived[name] = expression
    return derived
