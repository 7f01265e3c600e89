"""Synthetic ensembles with known truth: the bundled examples, and the mocks of the tests and the calibration.

`python -m corecalc.synthetic OUTPUT_DIRECTORY` writes the examples.
"""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from corecalc.data.curve import compute_decay
from corecalc.runtime.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Mock:
    """C(t) = Σ a² f(E, t) − (−1)^t Σ ao² f(Eo, t), with Gaussian noise on each sample."""

    title: str
    energies: tuple[float, ...]
    amplitudes: tuple[float, ...] | tuple[tuple[float, ...], ...]  # by state; for a matrix, by operator and state
    times: int
    period: int = 0
    oscillating: tuple[tuple[float, float], ...] = ()  # (Eo, ao) by state
    noise: float = 0.02  # the relative sdev of one sample at t = 0
    growth: float = 0.0  # the exponential growth rate of the noise-to-signal ratio
    floor: float = 0.0  # the sdev of additional noise that is constant and uncorrelated in time
    correlation: float = 0.9  # the noise correlation between adjacent times
    samples: int = 200

    def get_true_values(self) -> dict[str, float]:
        values = {f"E{n}": energy for n, energy in enumerate(self.energies)}
        if np.ndim(self.amplitudes) == 1:
            values |= {f"a{n}": float(a) for n, a in enumerate(np.array(self.amplitudes))}
        for n, (energy, amplitude) in enumerate(self.oscillating):
            values |= {f"Eo{n}": energy, f"ao{n}": amplitude}
        return values

    def compute_mean(self) -> Floats:
        """Return the exact correlator, with shape (times, operators, operators)."""
        t, a = np.arange(self.times, dtype=float), np.atleast_2d(self.amplitudes)
        total = np.einsum("in,jn,nt->tij", a, a, [compute_decay(energy, t, self.period) for energy in self.energies])
        for energy, amplitude in self.oscillating:
            total -= (amplitude**2 * (-1) ** t * compute_decay(energy, t, self.period))[:, None, None]
        return total

    def draw(self, seed: int, samples: int | None = None, lag1: float = 0.0) -> Floats:
        """Return (samples, times), with two more axes for a matrix. Successive samples have correlation `lag1`."""
        rng, mean, t = np.random.default_rng(seed), self.compute_mean(), np.arange(self.times)
        shape = (samples or self.samples, *mean.shape)
        # The elements of a matrix fluctuate mostly together, as they share their configurations.
        z = np.sqrt(0.2) * rng.standard_normal(shape) + np.sqrt(0.8) * rng.standard_normal((*shape[:2], 1, 1))
        z = _apply_ar1_filter(z.swapaxes(0, 1), self.correlation).swapaxes(0, 1)
        distance = np.minimum(t, abs(self.period) - t) if self.period else t
        size = np.sqrt(np.abs(np.einsum("tii,tjj->tij", mean, mean)))
        sdev = self.noise * size * np.exp(self.growth * distance)[:, None, None]
        values = mean + _apply_ar1_filter(sdev * z + self.floor * rng.standard_normal(shape), lag1)
        return values[..., 0, 0] if np.ndim(self.amplitudes) == 1 else values


@dataclass(frozen=True, kw_only=True)
class ThreePointMock:
    """The two-point functions "2pt" and optionally "final", with three-point functions such as "3ptT6"."""

    initial: Mock
    final: Mock | None = None
    elements: tuple[tuple[float, ...], ...]  # by initial and final state, non-oscillating states first
    separations: tuple[int, ...]
    noise: float = 0.05
    growth: float = 0.2  # the relative sdev of one sample is noise · e^(growth · separation)

    @property
    def title(self) -> str:
        return self.initial.title

    def get_true_values(self) -> dict[str, float]:
        return {"V_00": self.elements[0][0]} | ({} if self.final else self.initial.get_true_values())

    def compute_mean(self, separation: int) -> Floats:
        def compute_propagators(mock: Mock, t: Floats) -> Floats:
            decaying = np.array(mock.amplitudes) * np.exp(-np.outer(t, mock.energies))
            oscillating = [-((-1.0) ** t) * a * np.exp(-energy * t) for energy, a in mock.oscillating]
            return np.column_stack([decaying, *oscillating])

        t = np.arange(separation + 1.0)
        final = compute_propagators(self.final or self.initial, separation - t)
        return np.sum(compute_propagators(self.initial, t) @ self.elements * final, axis=1)

    def draw(self, seed: int, samples: int | None = None) -> dict[str, Floats]:
        """Return `samples` rows by key. Half of a three-point variance is shared with "2pt" at its separation."""
        mocks = {"2pt": self.initial} | ({"final": self.final} if self.final else {})
        data = {name: mock.draw(2 * seed + n, samples) for n, (name, mock) in enumerate(mocks.items())}
        shared, rng = data["2pt"] - self.initial.compute_mean()[:, 0, 0], np.random.default_rng([seed, 3])
        for separation in self.separations:
            noise = _apply_ar1_filter(rng.standard_normal((separation + 1, len(shared))), self.initial.correlation).T
            z = (noise + shared[:, [separation]] / np.sqrt(np.mean(shared[:, separation] ** 2))) / np.sqrt(2)
            mean = self.compute_mean(separation)
            data[f"3ptT{separation}"] = mean + self.noise * np.exp(self.growth * separation) * np.abs(mean) * z
        return data


def _apply_ar1_filter(noise: Floats, rho: float) -> Floats:
    """Return `noise` with the same variance, and with lag-1 correlation `rho` along the first axis."""
    noise = noise.copy()
    for i in range(1, len(noise) if rho else 0):
        noise[i] = rho * noise[i - 1] + np.sqrt(1 - rho**2) * noise[i]
    return noise


EXAMPLES = {
    "upsilon": Mock(
        title="Upsilon-like",
        energies=(0.30, 0.85, 1.40, 1.95, 2.60),
        amplitudes=(0.48, 0.50, 0.52, 0.55, 0.60),
        times=24,
        noise=0.012,
        growth=0.06,
        correlation=0.93,
        samples=150,
    ),
    "pion": Mock(
        title="Periodic pion",
        energies=(0.18, 0.75, 1.40),
        amplitudes=(0.35, 0.30, 0.40),
        times=48,
        period=48,
        noise=0.04,
        growth=0.02,
        correlation=0.96,
    ),
    "nucleon": Mock(
        title="Noisy nucleon",
        energies=(0.62, 1.05, 1.70),
        amplitudes=(1.0e-3, 1.2e-3, 1.8e-3),
        times=24,
        noise=0.04,
        growth=0.3,
        correlation=0.8,
        samples=400,
    ),
    "toy": Mock(
        title="Neil's two-state toy",
        energies=(0.80, 1.16),
        amplitudes=(2.0**0.5, 10.4**0.5),
        times=32,
        noise=0.003,
        floor=1e-5,
        correlation=0.6,
    ),
    "staggered": Mock(
        title="Staggered meson",
        energies=(0.90, 1.35, 1.90),
        amplitudes=(0.22, 0.20, 0.30),
        oscillating=((1.05, 0.09), (1.55, 0.14)),
        times=48,
        period=48,
        noise=0.004,
        growth=0.15,
        correlation=0.85,
    ),
    "matrix": Mock(
        title="2 × 2 matrix",
        energies=(0.35, 0.80, 1.35, 2.00),
        amplitudes=((0.50, 0.45, 0.50, 0.60), (0.85, -0.30, 0.10, 0.15)),
        times=18,
        noise=0.01,
        growth=0.08,
        samples=150,
    ),
}


CHARGE_MOCK = ThreePointMock(
    initial=Mock(
        title="Nucleon charge",
        energies=(0.5, 0.85, 1.25, 1.8),
        amplitudes=(1.0, 0.8, 1.1, 1.3),
        times=20,
        noise=0.05,
        growth=0.2,
        correlation=0.8,
        samples=800,
    ),
    elements=((1.27, -0.2, -0.3, 0.2), (-0.2, 0.9, 0.2, -0.1), (-0.3, 0.2, 0.7, 0.1), (0.2, -0.1, 0.1, 0.6)),
    separations=(6, 8, 10, 12),
)


@dataclass(frozen=True)
class ContinuumMock:
    """A decay constant in GeV, on five lattice spacings in fm and at three pion masses in GeV."""

    title: str = "Continuum limit"
    analysis: ClassVar[dict[str, Any]] = {
        "points": {"y": "f", "sdev": "error"},
        "formula": [
            {"name": "linear", "y": "f0 * (1 + c * mpi**2 + d2 * a**2)"},
            {"name": "linear, fine", "y": "f0 * (1 + c * mpi**2 + d2 * a**2)", "where": "a < 0.11"},
            {"name": "quadratic", "y": "f0 * (1 + c * mpi**2 + d2 * a**2 + d4 * a**4)"},
        ],
        "predict": {"physical": {"a": 0, "mpi": 0.135}},
    }

    def compute_mean(self, a: Any, mpi: Any) -> Any:
        return 0.128 * (1 + 1.1 * mpi**2 + 1.0 * a**2 + 80 * a**4)

    def get_true_values(self) -> dict[str, float]:
        return {"physical": round(self.compute_mean(0, 0.135), 5)}

    def draw(self, seed: int) -> dict[str, Floats]:
        a, mpi = (grid.ravel() for grid in np.meshgrid([0.05, 0.075, 0.1, 0.125, 0.15], [0.14, 0.22, 0.31]))
        error = 0.0008 - 0.003 * a
        f = self.compute_mean(a, mpi) + error * np.random.default_rng(seed).standard_normal(len(a))
        return {"a": a, "mpi": mpi, "f": f, "error": error}


CONTINUUM_MOCK = ContinuumMock()
type AnyMock = Mock | ThreePointMock | ContinuumMock
BUNDLED_MOCKS: dict[str, AnyMock] = {**EXAMPLES, "charge": CHARGE_MOCK, "continuum": CONTINUUM_MOCK}

MESON_MOCKS = {
    key: replace(EXAMPLES["upsilon"], title=key, energies=energies, growth=growth, samples=120, times=20)
    for key, energies, growth in (
        ("pseudoscalar", (0.26, 0.80, 1.35, 1.90, 2.60), 0.05),
        ("vector", (0.29, 0.82, 1.37, 1.92, 2.60), 0.055),
        ("scalar", (0.46, 0.95, 1.50, 2.05, 2.70), 0.11),
        ("axial", (0.48, 0.97, 1.52, 2.07, 2.70), 0.12),
    )
}


def draw_correlated_channels(mocks: Mapping[str, Mock], seed: int, correlation: float = 0.95) -> dict[str, Floats]:
    """Draw `mocks` of equal shape on the same configurations, sharing the fraction `correlation` of their variance."""
    data = {}
    for n, (key, mock) in enumerate(mocks.items(), 1):
        mean = mock.compute_mean()[:, 0, 0]
        common, independent = (mock.draw(100 * seed + i) - mean for i in (0, n))
        data[key] = mean + np.sqrt(correlation) * common + np.sqrt(1 - correlation) * independent
    return data


def _write_example(path: Path, title: str, truth: str, elements: Mapping[str, Floats]) -> None:
    lines = [f"# {title}: synthetic data, with true {truth}"]
    if all(column.ndim == 1 for column in elements.values()):
        lines += [" ".join(elements), *(" ".join(f"{v:.5g}" for v in row) for row in zip(*elements.values()))]
    else:
        lines += [f"{key} {' '.join(f'{v:.6e}' for v in row)}" for key, rows in elements.items() for row in rows]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_examples(output_directory: Path) -> None:
    truth = ", ".join(f"E0 = {mock.energies[0]:g} ({key})" for key, mock in MESON_MOCKS.items())
    _write_example(output_directory / "mesons.dat", "Four mesons", truth, draw_correlated_channels(MESON_MOCKS, 1))
    for seed, (name, mock) in enumerate(BUNDLED_MOCKS.items(), 20):
        elements = mock.draw(seed)
        if isinstance(elements, np.ndarray):
            pairs = product(enumerate("ls"), repeat=2)
            matrix = {f"{name}.{a}{b}": elements[..., i, j] for (i, a), (j, b) in pairs if elements.ndim > 2}
            elements = matrix or {name: elements}
        truth = ", ".join(f"{key} = {v:g}" for key, v in mock.get_true_values().items() if re.match(r"V|E\d|ph", key))
        _write_example(output_directory / f"{name}.dat", mock.title, truth, elements)


if __name__ == "__main__":
    write_examples(Path(sys.argv[1]))
