"""The posterior of the model average."""

import io

import numpy as np
import pytest

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.dashboard.state.workspace import open_example
from corecalc.inference.averaging.posterior import allocate_draws, iter_averaged_posterior
from corecalc.inference.fitting.convergence import diagnose_mixture_convergence
from corecalc.reporting.export.files import encode_draws
from corecalc.runtime import threads
from tests.helpers import get_example_path, get_half_width, get_warning_codes, make_mock, make_pipeline

PION = get_example_path("pion")


def test_allocation_is_unbiased_and_preserves_total_tail_weight():
    weights = np.array([0.6, 0, 0.35, *[0.05 / 200] * 200])
    counts = np.array([allocate_draws(weights, 100, offset) for offset in (np.arange(400) + 0.5) / 400])
    assert set(counts.sum(axis=1)) == {100}
    assert set(counts[:, 3:].sum(axis=1)) == {5}
    np.testing.assert_allclose(counts.mean(axis=0), 100 * weights, atol=1e-9)


@pytest.mark.slow
def test_energy_distribution_matches_quadrature():
    """The windows are noisy enough to be skewed, and the mixture is far from its Gaussian approximation."""
    mock = make_mock(energies=(0.4,), amplitudes=(0.5,), times=12, period=0, noise=1.5, growth=0.25, correlation=0.5)
    samples = mock.draw(0)
    average = make_pipeline(
        samples,
        data={"covariance": "sample", "bin": 1},
        correlator=[{"period": 0}],
        average={"states": [1, 1], "tmin": [1, 7], "tmax": [11, 11], "constant": [False, False]},
        prior={"a": {"lognormal": "0.5(3)"}, "dE": {"lognormal": "0.4(3)"}},
        sample={"ess": 100_000},
    ).average
    *_, posterior = iter_averaged_posterior(average)

    log_a, log_energy = np.linspace(-4, 3, 500), np.linspace(-5, 2, 3000)
    mean, covariance, cdf = samples.mean(axis=0), np.cov(samples.T) / len(samples), np.zeros(len(log_energy))
    for weight, candidate in zip(average.mixture.weights, average.mixture.scan.candidates):
        t, priors = candidate.times[0].astype(int), candidate.model.parameters
        shape, inverse = np.exp(-np.exp(log_energy)[:, None] * t), np.linalg.inv(covariance[np.ix_(t, t)])
        product = np.exp(2 * log_a)[:, None]
        chi2 = product**2 * np.sum(shape @ inverse * shape, axis=1) - 2 * product * (shape @ inverse @ mean[t])
        chi2 += ((log_a[:, None] - priors.centre[0]) / priors.width[0]) ** 2
        chi2 += ((log_energy - priors.centre[1]) / priors.width[1]) ** 2
        density = np.exp((chi2.min() - chi2) / 2).sum(axis=0)
        cdf += weight * (np.cumsum(density) - density / 2) / density.sum()

    assert posterior.converged
    assert len(np.unique(posterior.column_models)) >= 4
    levels = np.array([0.002, 0.025, 0.16, 0.5, 0.84, 0.975, 0.998])
    quantiles = np.exp(np.interp(levels, cdf, log_energy))
    assert quantiles[-1] - quantiles[0] > 1.3 * 2.88 * (quantiles[4] - quantiles[2]), "the tails are not heavy"
    observed = np.mean(posterior.draws["E0"].reshape(-1, 1) < quantiles, axis=0)
    assert np.abs((observed - levels) / np.sqrt(levels * (1 - levels) / posterior.ess_min)).max() < 4


@pytest.mark.parametrize(
    ("autocorrelation", "options"), [(0, {}), (0.8, {}), (0, {"covariance": "diagonal"}), (0, {"criterion": "BAIC"})]
)
def test_moments_match_average_of_gaussian_fits(autocorrelation, options):
    samples = make_mock(energies=(0.18,), amplitudes=(0.35,)).draw(1, 600, autocorrelation)
    options |= {
        "states": 1,
        "window": (2, 24),
        "constant": False,
        "inputs": {"s": "2.000(2)"},
        "derived": {"m": "s*E0"},
    }
    average, posterior = corecalc.average(samples, **options), corecalc.sample(samples, average=True, **options)
    assert posterior.converged
    assert [model["weight"] for model in posterior.models] == [model["weight"] for model in average.models]
    for name in ("E0", "a0", "m"):
        mean, sdev = average.value(name)
        assert posterior.value(name) == pytest.approx((mean, sdev), abs=0.05 * sdev)


@pytest.fixture(scope="module")
def posterior():
    return corecalc.sample(PION, average=True, derived={"model": "E1 - E0", "model_": "2 * E0", "bad": "log(-E0)"})


def test_draw_counts_are_proportional_to_weights(posterior):
    models, total = posterior.to_dict()["models"], posterior.draws["E0"].size
    assert sum(model["draws"] for model in models) == total
    assert all(abs(model["draws"] - total * model["weight"]) < 8 for model in models)


def test_missing_quantity_is_nan_and_summarised_over_other_draws(posterior):
    states = np.array([model["states"] for model in posterior.models])[posterior.model_index]
    draws = posterior.draws[name := f"E{states.max() - 1}"]
    np.testing.assert_array_equal(np.isfinite(draws), states == states.max())
    assert np.isnan(draws).any()
    assert posterior.value(name) == pytest.approx((np.nanmean(draws), np.nanstd(draws, ddof=1)))
    assert posterior.median(name)[0] == pytest.approx(np.nanmedian(draws))
    assert posterior.converged
    assert posterior.to_dict()["params"]["bad"]["mean"] is None


def test_draws_file_has_model_index_and_renames_clashing_quantity(posterior):
    arrays = np.load(io.BytesIO(encode_draws(posterior)))
    np.testing.assert_array_equal(arrays["model"], posterior.model_index)
    np.testing.assert_allclose(arrays["model__"], arrays["E1"] - arrays["E0"])
    np.testing.assert_allclose(arrays["model_"], 2 * arrays["E0"])


def test_result_has_gvars_html_and_figures(posterior):
    assert (posterior.params["E1"].mean, posterior.params["E1"].sdev) == pytest.approx(posterior.value("E1"))
    assert "Metropolis on the AIC average" in posterior._repr_html_()
    assert posterior.figures[:2] == ["histograms", "contours"]
    assert all(posterior.plot(name).data for name in posterior.figures)


@pytest.mark.slow
def test_draws_depend_on_seed_and_not_on_thread_count(monkeypatch):
    def draw_values(thread_count, seed):
        monkeypatch.setattr(threads, "THREAD_COUNT", thread_count)
        return corecalc.sample(PION, average=True, ess=500, seed=seed).values

    np.testing.assert_array_equal(serial := draw_values(1, 3), draw_values(3, 3))
    assert not np.array_equal(serial, draw_values(1, 4), equal_nan=True)


def test_snapshots_fill_and_only_last_is_done():
    *partial, last = open_pipeline(PION, {}).averaged_posterior
    assert partial[0].values.shape[1] < last.values.shape[1] == last.planned_count
    assert np.all(np.diff([snapshot.progress for snapshot in (*partial, last)]) > 0)
    assert not any(snapshot.done or snapshot.converged for snapshot in partial)


def test_step_limit_gives_unconverged_result():
    posterior = corecalc.sample(PION, average=True, method="plain", max_steps=1000)
    assert not posterior.converged
    assert "not-converged" in get_warning_codes(posterior)


def test_diagnostics_detect_defects_that_interleaving_masks():
    rng, components = np.random.default_rng(0), np.arange(2000) % 20
    noise = rng.standard_normal((8, 2000, 3))
    for column in range(20, 2000):  # τ_int = 9.5 within each component, and none between neighbouring columns
        noise[:, column, 1] = 0.9 * noise[:, column - 20, 1] + np.sqrt(0.19) * noise[:, column, 1]
    noise[0, :, 2] += 1
    convergence = diagnose_mixture_convergence(noise + 100 * components[:, None], components)
    assert convergence.is_converged(4000).tolist() == [True, False, False]
    assert convergence.ess[1] == pytest.approx(16_000 / 19, rel=0.35)
    assert convergence.rhat[2] > 1.03


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("staggered", {}),
        ("matrix", {"key": "matrix"}),
        ("charge", {"three_point": ["3ptT8", "3ptT10"], "key": "2pt"}),
        ("toy", {"formula": ["A * exp(-E * t)"], "prior": {"A": {"normal": "2(2)"}, "E": {"normal": "1(1)"}}}),
    ],
)
def test_other_model_types_converge_near_average(name, options):
    posterior = corecalc.sample(get_example_path(name), average=True, ess=400, **options)
    mean, sdev = posterior.average.value(posterior.headline)
    assert posterior.converged
    assert posterior.median(posterior.headline)[0] == pytest.approx(mean, abs=0.6 * sdev)
    assert 0.5 < get_half_width(posterior, posterior.headline) / sdev < 1.5


def test_formulas_of_points_give_moments_of_average():
    pipeline = open_example("continuum").pipeline
    posterior, (mean, sdev) = pipeline.averaged_posterior.get_result(), pipeline.average.value("physical")
    assert posterior.converged
    assert posterior.value("physical") == pytest.approx((mean, sdev), abs=0.06 * sdev)


def test_several_spectra_are_refused():
    with pytest.raises(corecalc.InputError, match="is for one spectrum, and this analysis has a and b"):
        corecalc.sample(
            {"x": make_mock().draw(0), "y": make_mock().draw(1)}, average=True, spectrum={"a": "x", "b": "y"}
        )
