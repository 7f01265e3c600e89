"""Bayesian fits of lattice correlators.

>>> import corecalc
>>> corecalc.average("pion.dat").params["E0"]  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from corecalc.errors import InputError

if TYPE_CHECKING:
    from corecalc.api import average, bootstrap, check, fit, inspect, lanczos, sample, table
    from corecalc.config import Analysis

__version__ = "0.3.0.dev0"
__all__ = ["Analysis", "InputError", "average", "bootstrap", "check", "fit", "inspect", "lanczos", "sample", "table"]


def __getattr__(name: str) -> Any:
    """numba is loaded at first use, so that `corecalc --help` need not wait for it."""
    if name in __all__:
        return getattr(import_module("corecalc.api"), name)
    raise AttributeError(f"module 'corecalc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
