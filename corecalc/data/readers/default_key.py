"""Selection of the default key. Files may store plaquettes, norms and masses alongside their correlators."""

import re
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from corecalc.data.readers import heuristics
from corecalc.data.readers.dataset import Series
from corecalc.data.readers.heuristics import MIN_SAMPLE_SIZE, TREND_THRESHOLD, compute_log_abs, compute_median
from corecalc.errors import InputError
from corecalc.runtime.arrays import Floats

AUXILIARY_KEY_PATTERN = re.compile(
    r"plaq|polyakov|topo|weight|eff\w*[\W_]*(mass|energy)"
    r"|(?<![a-z])([me]_?eff|effm|norm2?|(source|src)_?(norm|corr))(?![a-z])",
    re.IGNORECASE,
)
MAX_EXAMINED_KEYS = 8  # Limits loading, because a file may have thousands of keys.
MIN_DECAY_RATE = 0.015  # Per time step. Slower decay is a plateau: the lightest pions decay twice as fast.
MAX_EFFECTIVE_MASS = 5.0  # In lattice units. An effective mass also decays no faster than its correlator.
MASS_TOLERANCE = 0.25  # Relative difference between definitions of the effective mass at early times.


def select_default_key(shapes: Mapping[str, tuple[int, int]], load: Callable[[str], Series]) -> str:
    candidates = [key for key in shapes if not AUXILIARY_KEY_PATTERN.search(key)] or list(shapes)
    keys = sorted(candidates, key=lambda key: -shapes[key][1])[:MAX_EXAMINED_KEYS]
    if len(keys) == 1:
        return keys[0]
    has_samples = any(shapes[key][0] > 1 for key in keys)

    @cache
    def load_early_medians(key: str) -> Floats:
        """Return the medians of `key` at early times, or an empty array if it has no signal with errors."""
        series = load(key)
        rows = heuristics.thin_axis(series.values)
        is_single_row = len(rows) == 1 and series.errors is None and has_samples
        if is_single_row or (len(rows) >= MIN_SAMPLE_SIZE and not heuristics.has_definite_sign(rows).any()):
            return np.zeros(0)
        return compute_median(rows.T)[: max(rows.shape[1] // 3, MIN_SAMPLE_SIZE)]

    def is_correlator(key: str) -> bool:
        medians = load_early_medians(key)
        log_abs = compute_log_abs(medians)
        if np.isfinite(log_abs).sum() < 3:
            return False
        # Steps of two, because staggered correlators alternate.
        rate = compute_median(log_abs[:-2] - log_abs[2:]) / 2
        is_irregular = len(log_abs) > MIN_SAMPLE_SIZE and heuristics.compute_trend(log_abs) < TREND_THRESHOLD
        if not rate > MIN_DECAY_RATE or is_irregular:
            return False
        could_be_mass = rate < compute_median(medians) < MAX_EFFECTIVE_MASS
        others = (load_early_medians(other) for other in keys if other != key)
        return not (could_be_mass and any(_is_effective_mass(medians, other) for other in others))

    try:
        with np.errstate(all="ignore"):
            return next(filter(is_correlator, keys), keys[0])
    except InputError:  # The error is raised again when that key is analysed.
        return keys[0]


def _is_effective_mass(values: Floats, correlator: Floats) -> bool:
    masses = -np.diff(compute_log_abs(correlator))[: len(values)]
    return len(masses) > 2 and bool(compute_median(np.abs(values[: len(masses)] / masses - 1)) < MASS_TOLERANCE)
