"""Infer the separation and the current of a three-point function from its key."""

import re
from collections.abc import Sequence

from corecalc.config.tables import ThreePointSettings

_SEPARATION_PATTERN = re.compile(r"(?:T|(?i:t_?(?:sep|sink)|separation))[_=]?(\d{1,4})(?![^\W_])")


def parse_separation(key: str) -> int | None:
    """Return the source–sink separation that `key` names, as in 3ptT15 or tsep=8."""
    matches = _SEPARATION_PATTERN.findall(key)
    return int(matches[-1]) if matches else None


def is_three_point(key: str, time_count: int) -> bool:
    """Return whether `key` names a separation of `time_count` − 1, or a smaller one and a keyword such as 3pt."""
    separation = parse_separation(key)
    has_keyword = re.search(r"3pt|thre?e?_?p(oin)?t|sep|sink", key, re.I)
    return separation is not None and (separation == time_count - 1 or (separation < time_count and bool(has_keyword)))


def build_three_point_settings(keys: Sequence[str]) -> tuple[ThreePointSettings, ...]:
    """Return the settings of `keys`. If a separation repeats, keys that differ otherwise get different currents."""
    separations = list(filter(None, map(parse_separation, keys)))
    prefixes = [_SEPARATION_PATTERN.sub("", key) * (len(set(separations)) < len(separations)) for key in keys]
    indices = [list(dict.fromkeys(prefixes)).index(prefix) for prefix in prefixes]
    return tuple(ThreePointSettings(key=key, current=f"V{n + 1}" if n else "V") for key, n in zip(keys, indices))
