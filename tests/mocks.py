"""The mock ensembles of the calibration study, and the measure of coverage."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.inference.fitting.run import Run
from corecalc.synthetic import CHARGE_MOCK, CONTINUUM_MOCK, EXAMPLES, Mock, ThreePointMock
from tests import oscillator
from tests.helpers import split_matrix

FINE_LATTICE = Mock(
    title="Fine lattice",
    energies=(0.05, 0.20, 0.35, 0.50),
    amplitudes=(0.3, 0.3, 0.3, 0.3),
    times=128,
    period=128,
    noise=0.03,
    growth=0.01,
    correlation=0.98,
)
MOCKS = {**EXAMPLES, "fine": FINE_LATTICE}

# These windows and state counts leave a bias far below the error at 1,000 samples.
FIT_OPTIONS = {
    "pion": {"window": (3, 24), "states": 3},
    "nucleon": {"window": (1, 12), "states": 3},
    "upsilon": {"window": (2, 23), "states": 4},
    "toy": {"window": (1, 16), "states": 2},
    "fine": {"window": (10, 64), "states": 4},
    "staggered": {"window": (3, 24), "states": 3, "oscillating": 2},
    "matrix": {"window": (2, 17), "states": 4},
}


def make_random_mock(seed):
    """Return a mock with a random spectrum, lattice and noise from `seed`. No heuristic was tuned on these."""
    rng = np.random.default_rng([seed, 7])
    times = int(rng.choice([24, 32, 48, 64, 96]))
    periodic = rng.random() < 0.5
    extent = times / 2 if periodic else times
    gaps = rng.uniform(6, 16) / extent * rng.uniform(0.8, 1.3, 4)
    return Mock(
        title="Fresh spectra",
        energies=tuple(np.cumsum([np.exp(rng.uniform(np.log(2.5 / extent), np.log(1.5))), *gaps])),
        amplitudes=tuple(10 ** rng.uniform(-5, 3) * np.exp(rng.normal([0, 0, 0, 0.2, 0.4], 0.4))),
        times=times,
        period=times * periodic,
        noise=np.exp(rng.uniform(np.log(0.005), np.log(0.05))),
        growth=rng.uniform(0, 4) / extent,
        correlation=rng.uniform(0.6, 0.98),
    )


THERMAL_MOCK = Mock(
    title="", energies=(0.36, 0.9, 1.5), amplitudes=(1.0, 1.0, 1.2), times=48, period=48, noise=0.08, correlation=0.95
)
SINGLE_STATE = Mock(title="", energies=(0.25,), amplitudes=(1.0,), times=48, period=48, noise=0.08)
NOISY_SINGLE_STATE = Mock(
    title="", energies=(0.4,), amplitudes=(1.0,), times=24, noise=0.1, growth=0.2, correlation=0.7
)
LIGHT_PION = replace(EXAMPLES["pion"], noise=0.03)


def make_mock_generator(mock, sample_count):
    return lambda seed: (mock.draw(seed, sample_count), mock.energies[0])


def make_constant_generator(fraction):
    return lambda seed: (THERMAL_MOCK.draw(seed, 300) + fraction * THERMAL_MOCK.compute_mean()[24, 0, 0], 0.36)


def draw_weak_states(seed):
    """Draw samples from `seed` with two states just above the ground state, at 1 to 10% of its amplitude."""
    rng = np.random.default_rng([seed, 8])
    energies, fractions = 0.25 + np.cumsum([0, *rng.uniform(0.1, 0.4, 2)]), 10 ** rng.uniform(-2, -1, 2)
    return replace(SINGLE_STATE, energies=tuple(energies), amplitudes=(1.0, *np.sqrt(fractions))).draw(seed, 500), 0.25


def make_slow_mode_generator(name, size):
    """Return a generator that adds noise with τ_exp = 20 and relative `size` to the parameter `name`."""

    def draw_samples(seed):
        slow = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], np.random.default_rng([seed, 9]).standard_normal(1200))[200:]
        energies, amplitudes = np.array(LIGHT_PION.energies), np.array(LIGHT_PION.amplitudes)
        (energies if name[0] == "E" else amplitudes)[int(name[1])] *= 1 + size
        shifted = replace(LIGHT_PION, energies=tuple(energies), amplitudes=tuple(amplitudes))
        shift = shifted.compute_mean() - LIGHT_PION.compute_mean()
        return LIGHT_PION.draw(seed, 1000) + slow[:, None] * shift[:, 0, 0], LIGHT_PION.energies[0]

    return draw_samples


def draw_lognormal_noise(seed):
    mean = LIGHT_PION.compute_mean()[:, 0, 0]
    z = (replace(LIGHT_PION, noise=1.0, growth=0).draw(seed, 500) - mean) / mean
    return mean * np.exp(z - 0.5), LIGHT_PION.energies[0]


def draw_correlated_channels(seed):
    """Draw two hadrons from `seed`, with energies 0.03 apart and 95% correlated noise."""
    light = EXAMPLES["pion"]
    heavy = replace(light, energies=(0.21, 0.8, 1.45))
    common, independent = (light.draw(2 * seed + i, 300) / light.compute_mean()[:, 0, 0] - 1 for i in (0, 1))
    noise = 0.95 * common + np.sqrt(1 - 0.95**2) * independent
    return {"light": light.compute_mean()[:, 0, 0] * (1 + common), "heavy": heavy.compute_mean()[:, 0, 0] * (1 + noise)}


def make_oscillator_generator(power):
    return lambda seed: (
        oscillator.simulate_correlator(seed, 1000 * power**2, power),
        oscillator.compute_exact_gaps()[power - 1],
    )


NONIDEAL_GENERATORS = {
    **{f"Constant of {ratio:.0%}": make_constant_generator(ratio) for ratio in (0, 0.01, 0.03, 0.1, 0.5, 5)},
    "One cosh": make_mock_generator(SINGLE_STATE, 500),
    "One exponential in growing noise": make_mock_generator(NOISY_SINGLE_STATE, 300),
    "Faint states just above": draw_weak_states,
    "Slow mode in E0": make_slow_mode_generator("E0", 0.004),
    "Slow mode in a1": make_slow_mode_generator("a1", 0.15),
    "Log-normal noise": draw_lognormal_noise,
    "Anharmonic oscillator, ⟨xx⟩": make_oscillator_generator(1),
    "Anharmonic oscillator, ⟨x²x²⟩": make_oscillator_generator(2),
}
"""By title, a function that maps a seed to (samples, true E0)."""


@dataclass(frozen=True)
class NonidealCase:
    title: str
    states: int | None = None

    def run_mock(self, seed):
        """Return (E0 − truth, sdev) of the average for `seed`, or NaNs on an InputError."""
        samples, truth = NONIDEAL_GENERATORS[self.title](seed)
        try:
            mean, sdev = corecalc.average(samples, states=self.states).value("E0")
        except corecalc.InputError:
            return np.nan, np.nan
        return mean - truth, sdev


@dataclass(frozen=True)
class CalibrationCase:
    mock: str
    samples: int
    lag1: float = 0.0
    method: str = "average"
    name: str = "E0"

    def run_mock(self, seed):
        """Return (mean − truth, sdev) of the parameter for `seed`, or NaNs on an InputError."""
        mock = make_random_mock(seed) if self.mock == "fresh" else MOCKS[self.mock]
        samples = mock.draw(seed, self.samples, self.lag1)
        options = {} if self.method in ("average", "lanczos") else dict(FIT_OPTIONS[self.mock])
        if self.mock == "matrix":
            samples = split_matrix(samples)
            options["key"] = "m"
        try:
            pipeline = open_pipeline(samples, {**options, "replicas": 500, "ess": 400})
            result = getattr(pipeline, self.method.replace("sample", "chains"))
            result = result.get_result() if isinstance(result, Run) else result
        except corecalc.InputError:
            return np.nan, np.nan
        mean, sdev = result.value(self.name)
        return mean - mock.get_true_values()[self.name], sdev


def compute_coverage(results):
    """Return the fractions of the finite (deviation, sdev) `results` that are within 1 and 1.96 sdev."""
    deviation, sdev = np.array(results).T
    pull = np.abs(deviation / sdev)[np.isfinite(deviation)]
    return np.mean(pull < 1), np.mean(pull < 1.96)


def _make_three_point_mock(initial, final, separations, **noise):
    """Return a mock from `initial` to `final`, with elements of 1 between ground states and about 0.3 otherwise."""
    sizes = [len(mock.energies) + len(mock.oscillating) for mock in (initial, final or initial)]
    elements = 0.3 * np.random.default_rng(0).standard_normal(sizes)
    elements = elements if final else (elements + elements.T) / np.sqrt(2)
    elements[0, 0] = 1
    return ThreePointMock(initial=initial, final=final, elements=elements, separations=separations, **noise)


THREE_POINT_MOCKS = {
    "Nucleon": (CHARGE_MOCK, None),
    "Nucleon, 50 samples": (CHARGE_MOCK, 50),
    "Unlike states": (
        _make_three_point_mock(MOCKS["upsilon"], MOCKS["pion"], (10, 13, 16), noise=0.02, growth=0.05),
        300,
    ),
    "Staggered": (_make_three_point_mock(MOCKS["staggered"], None, (12, 15), noise=0.01, growth=0.1), None),
}


@dataclass(frozen=True)
class ThreePointCase:
    title: str

    def run_mock(self, seed):
        """Return (V_00 − truth, sdev) for `seed`, or NaNs on an InputError."""
        mock, samples = THREE_POINT_MOCKS[self.title]
        data = mock.draw(seed, samples)
        endpoints = {"initial": "2pt", "final": "final" if mock.final else "2pt"}
        try:
            mean, sdev = corecalc.average(data, three_point=[k for k in data if k[0] == "3"], **endpoints).value("V_00")
        except corecalc.InputError:
            return np.nan, np.nan
        return mean - mock.elements[0][0], sdev


@dataclass(frozen=True)
class ContinuumCase:
    title: str

    def run_mock(self, seed):
        """Return (continuum limit − truth, sdev) for `seed`, or NaNs on an InputError."""
        try:
            mean, sdev = corecalc.average(CONTINUUM_MOCK.draw(seed), **CONTINUUM_MOCK.analysis).value("physical")
        except corecalc.InputError:
            return np.nan, np.nan
        return mean - CONTINUUM_MOCK.compute_mean(0, 0.135), sdev


def make_large_matrix_mock(seed, operators=None):
    """Return a random matrix: dense levels, up to 15 more states than `operators`, maybe ill-conditioned overlaps."""
    rng = np.random.default_rng([seed, 10])
    count = operators or int(rng.choice([7, 8, 10, 10, 14, 20, 30]))
    states, spacing = count + int(rng.choice([0, 2, 6, 15])), min(0.3, rng.uniform(1, 3) / count)
    overlaps = rng.standard_normal((count, states))
    if rng.random() < 2 / 3:  # each operator overlaps mainly with one state
        overlaps = 0.8 / np.sqrt(count) * overlaps + np.eye(count, states)
    periodic = rng.random() < 1 / 3
    return Mock(
        title="Large matrix",
        energies=tuple(0.3 + np.cumsum([0, *spacing * rng.uniform(0.6, 1.4, states - 1)])),
        amplitudes=tuple(map(tuple, overlaps)),
        times=40 if periodic else 24,
        period=40 * periodic,
        noise=float(rng.choice([0.005, 0.02, 0.05])),
        growth=0.05,
        samples=int(rng.choice([200, 500, 1000])),
    )


def compute_level_deviations(seed):
    """Return (index / operator count, E − truth, sdev) per level for `seed`, with NaNs for an unquoted level."""
    mock = make_large_matrix_mock(seed)
    count = len(mock.amplitudes)
    rows = np.column_stack([np.arange(count) / count, np.full((count, 2), np.nan)])
    with suppress(corecalc.InputError):
        result = corecalc.average({"m": mock.draw(seed)}, key="m")
        for n in (n for n in range(count) if f"E{n}" in result.names):
            rows[n, 1:] = np.array(result.value(f"E{n}")) - [mock.energies[n], 0]
    return rows


def _draw_random_spectrum(rng, state_count=8):
    """Return the keywords of a Mock with a random spectrum, lattice and noise, and a number of samples."""
    periodic, times = rng.random() < 0.6, int(rng.choice([32, 48, 64]))
    gaps = np.exp(rng.uniform(np.log(0.2), np.log(0.7)) + 0.35 * rng.standard_normal(state_count - 1))
    return {
        "title": "",
        "energies": tuple(np.cumsum([np.exp(rng.uniform(np.log(0.15), np.log(1.0))), *gaps])),
        "times": times if periodic else 24,
        "period": times * periodic,
        "noise": np.exp(rng.uniform(np.log(0.01), np.log(0.15))),
        "growth": rng.uniform(0, 0.12),
        "correlation": rng.uniform(0.7, 0.97),
        "samples": round(np.exp(rng.uniform(np.log(40), np.log(1500)))),
    }


def draw_random_staggered(seed):
    """Return the samples, options and truth of a correlator with eight states in each of two towers."""
    rng = np.random.default_rng([seed, 11])
    spectrum = _draw_random_spectrum(rng)
    partners = spectrum["energies"][0] + rng.uniform(0.03, 0.35) + np.cumsum([0, *rng.uniform(0.2, 0.7, 7)])
    amplitudes = np.exp(0.35 * rng.standard_normal((2, 8))) * [[1], [rng.uniform(0.2, 1.2)]]
    oscillating = tuple(zip(partners, amplitudes[1]))
    mock = Mock(**spectrum, amplitudes=tuple(amplitudes[0]), oscillating=oscillating)
    return mock.draw(seed), {}, {"E0": mock.energies[0], "E1": mock.energies[1], "Eo0": partners[0]}


def draw_random_smeared_point(seed):
    """Return the samples, options and truth of a correlator whose excited amplitudes have either sign."""
    rng = np.random.default_rng([seed, 12])
    spectrum = _draw_random_spectrum(rng)
    point = np.exp(0.35 * rng.standard_normal(8))
    smeared = np.append(1, rng.uniform(0.1, 0.5) * rng.standard_normal(7))
    mock = Mock(**spectrum, amplitudes=(tuple(point), tuple(smeared)))
    return mock.draw(seed)[..., 0, 1], {}, {"E0": mock.energies[0], "E1": mock.energies[1]}
