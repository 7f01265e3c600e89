"""Two channels on the same configurations, for the tests of correlations."""

import gvar as gv
import numpy as np

from tests.helpers import make_mock

FIT_OPTIONS = {"window": (6, 24), "states": 2}  # priors barely affect E0, so results are as correlated as their data
NOISE_CORRELATION = 0.95


def draw_pair(seed=1, samples=400):
    """Draw `samples` rows of two channels whose noise has the correlation `NOISE_CORRELATION`."""
    light, heavy = make_mock(), make_mock(energies=tuple(energy + 0.04 for energy in make_mock().energies))
    first, second, other = light.draw(seed, samples), heavy.draw(seed, samples), heavy.draw(seed + 10_000, samples)
    truth = heavy.compute_mean()[:, 0, 0]
    return {
        "light": first,
        "heavy": truth + NOISE_CORRELATION * (second - truth) + np.sqrt(1 - NOISE_CORRELATION**2) * (other - truth),
    }


def get_correlation(first, second):
    return gv.evalcorr([first, second])[0, 1]
