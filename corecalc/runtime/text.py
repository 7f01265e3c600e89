"""Helpers for the text of messages."""

import difflib
from collections.abc import Iterable


def format_list(items: Iterable[object], limit: int = 8) -> str:
    """Join `items` as in "1, 2 and 3". Beyond `limit` items, the rest are only counted."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_percent(fraction: float) -> str:
    """Format a positive `fraction` as a percentage that is never rounded to 0%."""
    return f"{fraction:.0%}" if fraction > 0.005 else "under 1%"


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `choices` to the unknown `name`, or else lists them."""
    choices = list(choices)
    matches = difflib.get_close_matches(name, choices[:5000], n=1)
    return f"Did you mean {matches[0]}?" if matches else f"There are {format_list(choices)}."
