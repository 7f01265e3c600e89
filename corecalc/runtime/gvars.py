"""Locked access to gvar, which is not thread-safe and never frees its variables."""

import math
import re
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import lru_cache
from typing import Any

import gvar
import numpy as np

from corecalc.runtime.arrays import Floats, Variables

_LOCK = threading.RLock()
_STORES: dict[int, tuple[Any, dict[Hashable, Any]]] = {}


@contextmanager
def use_temporary_gvars() -> Iterator[None]:
    """Lock gvar, and free the variables of this context on exit. Only floats and arrays may leave it."""
    with _LOCK:
        gvar.switch_gvar()
        try:
            yield
        finally:
            gvar.restore_gvar()


@contextmanager
def seed_gvar_rng(seed: int) -> Iterator[None]:
    """Seed gvar's generator with `seed` in this context, and restore the user's generator on exit."""
    with _LOCK:
        previous, gvar.RNG = gvar.RNG, np.random.default_rng(seed)
        try:
            yield
        finally:
            gvar.RNG = previous


def create_correlated(names: Sequence[str], mean: Floats, covariance: Floats) -> dict[str, Any]:
    """Return persistent gvars with `mean` and `covariance`, keyed by `names`."""
    with _LOCK:
        return dict(zip(names, gvar.gvar(mean, (covariance + covariance.T) / 2, fast=True)))


def is_gvar(value: Any) -> bool:
    return isinstance(value, gvar.GVar)


def get_moments(variables: Any) -> tuple[Floats, Floats]:
    """Return the means and the covariance of the 1-D sequence `variables`."""
    with _LOCK:
        variables = np.array(variables, object)
        return gvar.mean(variables), gvar.evalcov(variables)


def are_independent(first: Any, second: Any) -> bool:
    with _LOCK:
        return bool(gvar.uncorrelated(first, second))


def create_unit_noises(count: int) -> Variables:
    """Return `count` persistent, independent gvars with mean 0 and sdev 1."""
    with _LOCK:
        return gvar.gvar(np.zeros(count), np.ones(count))


def combine_linearly(mean: Floats, jacobian: Floats, variables: Variables) -> list[Any]:
    """Return `mean` + `jacobian` @ (`variables` − their means)."""
    with _LOCK:
        sums = (gvar.wsum_gvar(np.ascontiguousarray(row), variables) for row in jacobian)
        return [total - total.mean + float(centre) for total, centre in zip(sums, mean)]


@contextmanager
def open_persistent_store() -> Iterator[dict[Hashable, Any]]:
    """Lock and yield the store of gvars that results share. Each `switch_gvar` scope has a separate store."""
    with _LOCK:
        yield _STORES.setdefault(id(gvar.gvar.cov), (gvar.gvar.cov, {}))[1]


@lru_cache(maxsize=4096)
def parse_gvar(text: str) -> tuple[float, float]:
    """Return the mean and sdev of `text`, such as "0.42(10)" or "0.42 +- 0.1", or raise ValueError."""
    with use_temporary_gvars():
        value = gvar.gvar(text)
        return value.mean, value.sdev


def parse_number(text: str) -> tuple[float, float]:
    """Parse `text` as `parse_gvar` does, but accept a plain number, with an sdev of 0."""
    text = text.strip().replace("−", "-")
    return parse_gvar(text) if re.search(r"[(±]|\+/?-", text) else (float(text), 0.0)


@lru_cache(maxsize=4096)
def format_gvar(mean: float, sdev: float) -> str:
    """Format `mean` with `sdev` in its last digits, as in 0.29351(42)."""
    if not (math.isfinite(mean) and math.isfinite(sdev)):
        return "undefined"
    with use_temporary_gvars():
        return str(gvar.gvar(float(mean), float(sdev)))


def format_full_precision(mean: str, sdev: str) -> str:
    """Format `mean` and `sdev` in gvar's notation with all their digits, as in 95.07(1200.00) or 0.0(3.1)e-07."""
    numbers = [Decimal(text).normalize() for text in (mean, sdev)]
    exponent = max(map(abs, numbers)).adjusted()
    exponent = 0 if -4 <= exponent < 6 else exponent
    centre, width = (number.scaleb(-exponent) for number in numbers)
    decimals = max(len(f"{number.normalize():f}".partition(".")[2]) for number in (centre, width))
    return f"{centre:.{decimals}f}({width:.{decimals}f})" + (f"e{exponent:+03d}" if exponent else "")
