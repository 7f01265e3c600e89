"""A Metropolis chain with exactly known gaps: the anharmonic oscillator, S = Σ (Δx)²/2 + μ²x²/2 + λx⁴."""

from functools import cache

import numpy as np
from numba import njit

MU2, LAMBDA, SITE_COUNT = 0.04, 0.006, 64


@cache
def compute_exact_gaps():
    """Return E₁ − E₀ and E₂ − E₀, from the transfer matrix on a grid."""
    x = np.linspace(-9, 9, 400)
    half = np.exp(-(MU2 * x**2 / 2 + LAMBDA * x**4) / 2)
    values = np.linalg.eigvalsh(half[:, None] * np.exp(-((x[:, None] - x) ** 2) / 2) * half)[::-1]
    return np.log(values[0] / values[1:3])


@njit(cache=True)
def _sample_paths(rng, count, sweeps):
    x, paths = np.zeros(SITE_COUNT), np.empty((count + 50, SITE_COUNT))
    for n in range(len(paths)):
        for _ in range(sweeps):
            for t in range(SITE_COUNT):
                old, neighbour_sum = x[t], x[t - 1] + x[(t + 1) % SITE_COUNT]
                new = old + rng.uniform(-2, 2)
                delta_action = (
                    (1 + MU2 / 2) * (new**2 - old**2) - neighbour_sum * (new - old) + LAMBDA * (new**4 - old**4)
                )
                if rng.random() < np.exp(-delta_action):
                    x[t] = new
        paths[n] = x
    return paths[50:]


def simulate_correlator(seed, count, power=1, sweeps=40):
    """Return source-averaged ⟨xᵖ(t) xᵖ(0)⟩ with p = `power`, on `count` autocorrelated configurations."""
    spectrum = np.fft.rfft(_sample_paths(np.random.default_rng(seed), count, sweeps) ** power)
    return np.fft.irfft(np.abs(spectrum) ** 2, SITE_COUNT) / SITE_COUNT
