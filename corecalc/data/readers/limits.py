"""Size limits on input. Each is checked before memory is allocated."""

import math

from corecalc.errors import InputError, Setting

MAX_BYTES = 2 * 10**9
MAX_SAMPLES = 2_000_000
MAX_TIMES = 16_384
MAX_VALUES = 250_000_000
MAX_KEYS = 200_000
MAX_FILES = 200_000


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        cause = f"it holds more than the limit of {MAX_BYTES / 1e9:g} GB when unpacked."
        raise InputError("too-large", f"{cause} Save the correlators that you need in a smaller file.")


def check_count(count: int, limit: int, unit: str) -> None:
    if count > limit:
        remedy = t"Check {Setting('layout')}, or save the part that you need in a smaller file."
        raise InputError("too-large", t"{count:,} {unit} are more than the limit of {limit:,}. {remedy}")


def check_shape(samples: int, times: int) -> None:
    check_count(samples, MAX_SAMPLES, "samples")
    check_count(times, MAX_TIMES, "times")
    check_size((samples, times))


def check_size(shape: tuple[int, ...]) -> None:
    check_count(math.prod(shape), MAX_VALUES, "values")
