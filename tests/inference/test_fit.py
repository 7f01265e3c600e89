from concurrent.futures import ThreadPoolExecutor

import gvar
import lsqfit
import numpy as np
import pytest

import corecalc
from corecalc.inference.fitting.sensitivity import compute_prior_shifts, sweep_priors
from tests.helpers import compute_pull, get_warning_codes, make_mock, save_samples

SAMPLES = make_mock("upsilon").draw(1)
PRIOR = {"a": {"normal": "0.5(3)"}, "dE": {"lognormal": "0.4(2)"}}
FIT_OPTIONS = {"states": 3, "window": (2, 20), "prior": PRIOR}


def fit_with_lsqfit(data, **options):
    def evaluate_model(p):
        return gvar.exp(-np.outer(np.arange(2, 21), np.cumsum(p["dE"]))).dot(p["a"] ** 2)

    prior = {"a": gvar.gvar(["0.5(3)"] * 3), "log(dE)": gvar.log(gvar.gvar(["0.4(2)"] * 3))}
    return lsqfit.nonlinear_fit(data=data, fcn=evaluate_model, prior=gvar.BufferDict(prior), tol=1e-12, **options)


def assert_matches_lsqfit(actual, expected):
    for name, value in (("E0", expected.p["dE"][0]), ("E1", sum(expected.p["dE"][:2])), ("a1", expected.p["a"][1])):
        assert compute_pull(actual, name, value.mean) < 0.01
        assert actual.value(name)[1] == pytest.approx(value.sdev, rel=0.003)


@pytest.mark.parametrize("options", [{}, {"svdcut": 0.01}, {"svdcut": -0.003}, {"bin": 4}])
def test_sample_covariance_fit_matches_lsqfit(options):
    actual = corecalc.fit(SAMPLES, **FIT_OPTIONS, covariance="sample", **{"bin": 1, **options})
    data = gvar.dataset.avg_data(gvar.dataset.bin_data(SAMPLES[:, 2:21], options.get("bin", 1)))
    expected = fit_with_lsqfit(data, svdcut=options.get("svdcut", 1e-12))
    assert_matches_lsqfit(actual, expected)
    assert (actual.chi2, actual.logGBF, actual.Q) == pytest.approx(
        (expected.chi2, expected.logGBF, expected.Q), abs=1e-4
    )


def test_diagonal_weights_propagate_full_covariance():
    actual = corecalc.fit(SAMPLES, **FIT_OPTIONS, covariance="diagonal", bin=1)
    covariance = np.cov(SAMPLES[:, 2:21].T) / 150
    data = gvar.gvar(SAMPLES[:, 2:21].mean(0), np.sqrt(np.diag(covariance)))
    expected = fit_with_lsqfit(data)
    energy = expected.p["dE"][0]
    slopes = gvar.deriv(energy, data)
    assert compute_pull(actual, "E0", energy.mean) < 0.01
    assert actual.value("E0")[1] ** 2 == pytest.approx(
        slopes @ covariance @ slopes + energy.partialvar(expected.prior), rel=0.003
    )


def test_finite_n_factor_and_hotellings_q():
    samples, n = SAMPLES[:50, :], 50
    actual = corecalc.fit(samples, **FIT_OPTIONS, bin=1)
    mean, covariance = samples[:, 2:21].mean(0), np.cov(samples[:, 2:21].T) / n
    unscaled = fit_with_lsqfit(gvar.gvar(mean, covariance))
    nu = 19 - 6 + np.sum(np.diag(unscaled.cov) / gvar.var(unscaled.prior.buf))
    factor = (n - 1) * (n - 2) / ((n - 1 - nu) * (n - 2 - nu))
    assert_matches_lsqfit(actual, fit_with_lsqfit(gvar.gvar(mean, factor * covariance)))
    assert (actual.chi2, actual.logGBF) == pytest.approx((unscaled.chi2, unscaled.logGBF), abs=1e-4)
    rng = np.random.default_rng(0)
    chi2 = nu * (n - 1) / (n - nu) * rng.f(nu, n - nu, 400_000) + rng.chisquare(19 - nu, 400_000)
    assert pytest.approx(np.mean(chi2 > unscaled.chi2), abs=0.004) == actual.Q
    assert f"errors × {np.sqrt(factor):.2f} for 50 samples and 19 points" in actual.treatment


@pytest.mark.parametrize("options", [{}, {"svdcut": 0.01}, {"covariance": "diagonal"}])
def test_budget_sums_to_sdev_in_quadrature(options):
    fit = corecalc.fit(SAMPLES, **FIT_OPTIONS, **options)
    np.testing.assert_allclose(np.sqrt(sum(part**2 for part in fit.budget.values())), fit.estimate.sdev, rtol=1e-6)
    assert ("SVD cut" in fit.budget) == ("svdcut" in options)


def test_budget_matches_lsqfit():
    actual = corecalc.fit(SAMPLES, **FIT_OPTIONS, covariance="sample", bin=1, svdcut=0.01)
    data = gvar.dataset.avg_data(SAMPLES[:, 2:21])
    expected = fit_with_lsqfit(data, svdcut=0.01)
    sources = {"statistics": data, "SVD cut": expected.correction, "prior a2": expected.prior["a"][2]}
    for name, source in sources.items():
        assert actual.budget[name][actual.names.index("E0")] == pytest.approx(
            expected.p["dE"][0].partialsdev(source), rel=0.01
        )


def test_automatic_window_matches_best_model_and_warns():
    fit = corecalc.fit(SAMPLES)
    best = max(fit.average.models, key=lambda model: model["weight"])
    assert fit.analysis.model.states == best["states"] + 2
    assert tuple(fit.analysis.correlator[0].window) == (best["tmin"], best["tmax"])
    top_fit = corecalc.fit(SAMPLES, states=best["states"])
    assert top_fit.value("E0") == pytest.approx(tuple(best["params"]["E0"].values()), rel=1e-4)
    assert "conditional" in get_warning_codes(fit)


@pytest.mark.parametrize(
    ("samples", "options", "code"),
    [
        (SAMPLES, {"states": 1, "window": (1, 20)}, "bad-fit"),
        (SAMPLES, {"states": 3, "window": (5, 5)}, "underdetermined"),
        (SAMPLES, {"states": 12, "window": (1, 8)}, "underdetermined"),
        (SAMPLES, {**FIT_OPTIONS, "prior": {"dE": {"lognormal": "2.0(2)"}}}, "prior-conflict"),
        (SAMPLES, {**FIT_OPTIONS, "prior": {"dE": {"lognormal": ["0.30000(5)", "0.5(3)"]}}}, "prior-dominated"),
        (np.random.default_rng(0).standard_normal((50, 16)), {"states": 2, "window": (1, 9)}, "no-signal"),
    ],
)
def test_fixed_fit_returns_result_with_warning(samples, options, code):
    fit = corecalc.fit(samples, **options)
    assert code in get_warning_codes(fit)
    assert np.isfinite(fit.value("E0")).all()


def write_means_file(directory, mean, sdev):
    return save_samples(directory, np.column_stack([np.arange(len(mean)), mean, sdev]))


def test_correlated_means_use_error_bound_and_reject_bootstrap(tmp_path):
    path = write_means_file(tmp_path, SAMPLES.mean(0), SAMPLES.std(0) / np.sqrt(150))
    fit = corecalc.fit(path, **FIT_OPTIONS)
    assert fit.analysis.data.covariance == "bound"
    assert "bound" in fit.treatment
    assert fit.value("E0")[1] > corecalc.fit(SAMPLES, **FIT_OPTIONS, covariance="diagonal").value("E0")[1]
    with pytest.raises(corecalc.InputError, match="no configurations"):
        corecalc.bootstrap(path)


def test_independent_means_match_sample_errors(tmp_path):
    samples = make_mock("upsilon", correlation=0, times=40).draw(1)
    fit = corecalc.fit(write_means_file(tmp_path, samples.mean(0), samples.std(0) / np.sqrt(150)), **FIT_OPTIONS)
    assert fit.value("E0")[1] == pytest.approx(corecalc.fit(samples, **FIT_OPTIONS).value("E0")[1], rel=0.25)


@pytest.mark.slow
def test_concurrent_fits_match_serial_fits_and_leak_no_gvars():
    def run_fit(seed):
        return corecalc.fit(make_mock("upsilon").draw(seed), **FIT_OPTIONS).to_dict()["params"]

    before = len(gvar.gvar.cov)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(run_fit, range(24)))
    assert results == [run_fit(seed) for seed in range(24)]
    assert len(gvar.gvar.cov) == before


def test_prior_sweep_matches_direct_fit():
    fit = corecalc.fit(SAMPLES, **FIT_OPTIONS)
    amplitudes = [parameter for parameter in fit.problem.parameters.quantities if parameter.prior_key == "a"]
    sweep = sweep_priors(fit, amplitudes, "width")
    step = len(sweep.steps) // 2 - 6
    expected = corecalc.fit(
        SAMPLES, **{**FIT_OPTIONS, "prior": {**PRIOR, "a": {"normal": f"0.5 +- {0.3 * sweep.steps[step]}"}}}
    )
    assert sweep.logGBF[step] == pytest.approx(expected.logGBF, abs=1e-4)
    np.testing.assert_allclose(sweep.results.sdev[step], expected.estimate.sdev, rtol=1e-3)
    assert sweep.logGBF[sweep.best_index] > fit.logGBF


def test_prior_shifts_match_direct_refit():
    fit = corecalc.fit(SAMPLES, **FIT_OPTIONS, covariance="sample")
    shifted = corecalc.fit(
        SAMPLES,
        **{**FIT_OPTIONS, "prior": {**PRIOR, "a": {"normal": ["0.5(3)", "0.5(3)", "0.8(3)"]}}},
        covariance="sample",
    )
    np.testing.assert_allclose(
        compute_prior_shifts(fit)[2], (shifted.estimate.mean - fit.estimate.mean) / fit.estimate.sdev, atol=2e-3
    )
