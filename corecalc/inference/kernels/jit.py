"""Decorators that compile and cache the kernels."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# numba checks a cached kernel only against the file that defines it, and would miss a change in a helper.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_SOURCE_HASH = hashlib.sha256(_SOURCES).hexdigest()[:12]
_INTERNAL_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_NO_REFCOUNT_OPTIONS: dict[str, Any] = {**_INTERNAL_OPTIONS, "_nrt": False}


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` as a cached entry point. It is serial and releases the GIL, so threads can run many."""
    function.__qualname__ += f"_{_SOURCE_HASH}"
    try:
        return njit(function, nogil=True, cache=True, error_model="numpy")
    except RuntimeError:  # no cache directory is writable, so every process compiles
        return njit(function, nogil=True, error_model="numpy")


def jit_allocator(function: Callable[..., Any]) -> Any:
    """Compile `function`, which only kernels call, with reference counting so that it can allocate arrays."""
    return njit(function, **_INTERNAL_OPTIONS)


def jit_helper(function: Callable[..., Any]) -> Any:
    """Compile `function`, which only kernels call, without reference counting: it must not allocate arrays."""
    return njit(function, **_NO_REFCOUNT_OPTIONS)
