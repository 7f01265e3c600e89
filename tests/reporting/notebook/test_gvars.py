"""Data and priors that are gvars, against lsqfit."""

import subprocess
import sys

import gvar as gv
import lsqfit
import numpy as np
import pytest

import corecalc
from corecalc import Analysis, InputError
from corecalc.analysis.opening import open_pipeline
from corecalc.analysis.sources import override_settings
from corecalc.reporting.export.files import export_analysis
from corecalc.synthetic import CHARGE_MOCK
from tests.helpers import make_mock, save_samples, split_matrix
from tests.reporting.notebook.correlated_pair import FIT_OPTIONS, NOISE_CORRELATION, draw_pair, get_correlation

SAMPLES = make_mock(period=0, times=16, energies=(0.18, 0.75), amplitudes=(0.35, 0.3), noise=0.02).draw(1, 400)
OPTIONS = {"window": (4, 15), "states": 2, "period": 0, "covariance": "sample", "bin": 1, "constant": False}
PARAMETER_NAMES = ["a0", "a1", "E0", "E1"]


def make_priors(correlation=0.8):
    """Return priors with pairwise `correlation`, about as narrow as the data so that the fit is nearly linear."""
    sdev = np.array([0.00031234, 0.00112345, 0.00011234, 0.00212345])
    signs = np.array([1, -1, -1, 1])
    matrix = correlation * np.outer(signs, signs) + (1 - correlation) * np.eye(4)
    values = gv.gvar([0.35023456, 0.30123456, 0.17991234, 0.57112345], matrix * np.outer(sdev, sdev))
    return {"a": values[:2], "dE": values[2:]}


def fit_with_lsqfit(data, prior, times=range(4, 16)):
    def evaluate_model(p):
        return gv.exp(-np.outer(times, np.cumsum(p["dE"]))).dot(p["a"] ** 2)

    fit = lsqfit.nonlinear_fit(data=data[list(times)], fcn=evaluate_model, prior=gv.BufferDict(prior), tol=1e-12)
    return fit, np.array([*fit.p["a"], *np.cumsum(fit.p["dE"])])


def assert_params_close(result, expected, mean_tolerance, sdev_tolerance):
    params = np.array([result.params[name] for name in PARAMETER_NAMES])
    assert (gv.mean(params) - gv.mean(expected)) / gv.sdev(expected) == pytest.approx(0, abs=mean_tolerance)
    assert gv.sdev(params) == pytest.approx(gv.sdev(expected), rel=sdev_tolerance)
    assert gv.evalcorr(params) == pytest.approx(gv.evalcorr(expected), abs=sdev_tolerance)


@pytest.mark.parametrize("logarithmic", [False, True])
def test_fit_dependence_on_data_and_priors_matches_lsqfit(logarithmic):
    data, prior = gv.dataset.avg_data(SAMPLES), make_priors()
    if logarithmic:
        prior = {"a": prior["a"], "log(dE)": gv.log(prior["dE"])}
    reference, expected = fit_with_lsqfit(data, prior)
    fit = corecalc.fit(data, prior=gv.BufferDict(prior), **OPTIONS)
    assert_params_close(fit, expected, 1e-3, 1e-4)
    assert [fit.chi2, fit.Q, fit.logGBF] == pytest.approx([reference.chi2, reference.Q, reference.logGBF], abs=1e-3)
    for name, target in zip(PARAMETER_NAMES, expected):
        assert (fit.params[name] - target).sdev < 1e-3 * target.sdev
    assert fit.hessian_estimate.sdev == pytest.approx(fit.estimate.sdev, rel=0.03)
    assert np.linalg.norm(list(fit.budget.values()), axis=0) == pytest.approx(fit.estimate.sdev)
    inputs = {"data": data, "prior": prior}
    budget = gv.fmt_errorbudget({"E0": fit.params["E0"]}, inputs, ndecimal=3)
    assert budget == gv.fmt_errorbudget({"E0": expected[2]}, inputs, ndecimal=3)


def test_prior_correlation_changes_reference_errors():
    data = gv.dataset.avg_data(SAMPLES)
    correlated, independent = (fit_with_lsqfit(data, make_priors(rho))[1] for rho in (0.8, 0))
    assert np.max(gv.sdev(independent) / gv.sdev(correlated)) > 1.3


@pytest.mark.parametrize(
    ("call", "options"), [(corecalc.bootstrap, {}), (corecalc.sample, {}), (corecalc.sample, {"method": "plain"})]
)
def test_draws_use_correlated_priors(call, options):
    prior = make_priors()
    expected = fit_with_lsqfit(gv.dataset.avg_data(SAMPLES), prior)[1]
    result = call(SAMPLES, prior=prior, replicas=10_000, ess=10_000, **OPTIONS, **options)
    assert_params_close(result, expected, 0.06, 0.04)
    assert result.params["E1"].partialsdev(prior) == pytest.approx(expected[3].partialsdev(prior), rel=0.05)


def test_average_uses_correlated_priors():
    data, prior = gv.dataset.avg_data(SAMPLES), make_priors()
    average = corecalc.average(data, prior=prior, **OPTIONS)
    fits = [fit_with_lsqfit(data, prior, range(model["tmin"], 16)) for model in average.models]
    weights = np.exp([-fit.chi2 / 2 - model["tmin"] for (fit, _), model in zip(fits, average.models)])
    weights /= weights.sum()
    assert len(fits) > 3
    assert [model["weight"] for model in average.models] == pytest.approx(weights, abs=1e-4)
    expected = weights @ np.array([values for _, values in fits])
    for name, target in zip(PARAMETER_NAMES, expected):
        assert average.params[name].mean == pytest.approx(target.mean, abs=1e-3 * target.sdev)
        # E0 keeps its Jacobian exactly. The others are adjusted where the covariance is smaller than first order.
        tolerance = 1e-4 if name == "E0" else 0.01
        assert average.params[name].partialsdev(prior) == pytest.approx(target.partialsdev(prior), rel=tolerance)
        statistical = weights @ [values[PARAMETER_NAMES.index(name)].partialvar(data) for _, values in fits]
        assert average.params[name].partialsdev(data) == pytest.approx(statistical**0.5, rel=tolerance)
    resampled = corecalc.average(SAMPLES, prior=prior, resample="bootstrap", replicas=2000, **OPTIONS)
    assert resampled.estimate.sdev == pytest.approx(average.estimate.sdev, rel=0.1)


def test_exports_preserve_prior_precision_and_correlations(tmp_path):
    pipeline = open_pipeline(save_samples(tmp_path, SAMPLES), {"prior": (prior := make_priors()), **OPTIONS})
    fit, parameters = pipeline.fit, pipeline.fit.problem.parameters
    assert parameters.centre.tolist() == gv.mean([*prior["a"], *prior["dE"]]).tolist()
    assert parameters.covariance_sqrt @ parameters.covariance_sqrt.T == pytest.approx(
        gv.evalcov([*prior["a"], *prior["dE"]]), rel=1e-12
    )
    reloaded = corecalc.fit(Analysis.from_toml(fit.analysis.to_toml().encode(), "saved"))
    assert reloaded.estimate.covariance == pytest.approx(fit.estimate.covariance, rel=1e-6)
    export_analysis(pipeline, tmp_path / "fit.py")
    stdout = subprocess.check_output([sys.executable, tmp_path / "fit.py"], text=True)
    assert float(stdout.splitlines()[0].split("= ")[-1]) == pytest.approx(fit.logGBF, abs=2e-3)


def test_priors_of_separate_calls_stay_independent():
    first = corecalc.fit(SAMPLES, prior={"a": make_priors()["a"]}, **OPTIONS).analysis
    second = open_pipeline(SAMPLES, {}).with_settings(override_settings(first, {"prior": {"dE": make_priors()["dE"]}}))
    matrix = second.fit.problem.parameters.correlation
    assert [matrix[0, 1], matrix[2, 3], *matrix[:2, 2:].flat] == pytest.approx([-0.8, -0.8, 0, 0, 0, 0])


def test_further_states_get_independent_copies_of_the_last_prior():
    gaps = gv.gvar([0.2, 0.5], [[0.01, 0.01], [0.01, 0.04]])
    fit = corecalc.fit(
        make_mock().draw(1), prior={"dE": {"lognormal": gaps}, "a": [gv.gvar(0.3, 0.2), "0.3(3)"]}, states=3
    )
    assert fit.problem.parameters.correlation[3:, 3:] == pytest.approx(np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]))
    assert [prior.text for prior in fit.problem.parameters.priors[:3]] == ["0.3 +- 0.2", "0.3(3)", "0.3(3)"]


def test_unsupported_prior_correlations_are_rejected():
    data, gap = draw_pair(), gv.gvar(0.5, 0.3)
    with pytest.raises(InputError, match="dE2 are fully correlated"):
        corecalc.fit(data, key="light", prior={"dE": ["0.2(1)", gap, gap]}, states=3)
    earlier = corecalc.fit(data, key="light", **FIT_OPTIONS).params["E0"]
    with pytest.raises(InputError, match="dE is correlated with these data"):
        corecalc.fit(data, key="heavy", prior={"dE": [earlier, gap]}, **FIT_OPTIONS)
    means = gv.dataset.avg_data(SAMPLES)
    with pytest.raises(InputError, match="dE is correlated with these data"):
        corecalc.fit(means, prior={"dE": [gv.log(means[10] / means[11]), gap]}, **OPTIONS)
    with pytest.raises(InputError, match="spectra are fitted apart"):
        corecalc.fit(data, spectrum={key: key for key in data}, prior={f"{key}.dE": ["0.2(1)", gap] for key in data})
    with pytest.raises(InputError, match="needs a finite width"):
        corecalc.fit(SAMPLES, prior={"dE": gv.gvar(0.2, 0)})


def test_spectrum_depends_only_on_its_priors():
    data, ground = draw_pair(), gv.gvar(0.18, 1e-5)
    joint = corecalc.fit(
        data, spectrum={key: key for key in data}, prior={"light.dE": [ground, "0.5(3)"]}, **FIT_OPTIONS
    )
    assert get_correlation(joint.params["light.E0"], ground) > 0.99
    assert get_correlation(joint.parts["light"].params["E0"], ground) > 0.99
    assert abs(get_correlation(joint.params["heavy.E0"], ground)) < 0.01


@pytest.mark.parametrize("matrix", [False, True])
def test_covariance_between_gvar_keys_is_preserved(matrix):
    light = make_mock().draw(1, 400)
    samples = (
        split_matrix(make_mock("matrix").draw(1, 400))
        if matrix
        else {"x": light, "y": light + make_mock().draw(2, 400) / 9}
    )
    options = {"key": "m" if matrix else ["x", "y"], "states": 3, "window": (3, 12), "covariance": "sample", "bin": 1}
    data = gv.dataset.avg_data(samples)
    expected = corecalc.fit(samples, **options)
    actual = corecalc.fit(data, prior=expected.analysis.prior, **options)
    assert actual.chi2 == pytest.approx(expected.chi2, rel=1e-4)
    assert actual.value("E0") == pytest.approx(expected.value("E0"), rel=1e-3)
    statistical = expected.budget["statistics"][expected.names.index("E0")]
    assert actual.params["E0"].partialsdev(data) == pytest.approx(statistical, rel=1e-3)


def test_spectra_of_gvars_are_correlated():
    data = gv.dataset.avg_data(draw_pair())
    light, heavy = (corecalc.fit(data, key=key, **FIT_OPTIONS).params["E0"] for key in data)
    assert get_correlation(light, heavy) == pytest.approx(NOISE_CORRELATION, abs=0.05)
    joint = corecalc.fit(data, spectrum={key: key for key in data}, derived={"d": "heavy.E0 - light.E0"}, **FIT_OPTIONS)
    assert joint.value("d")[1] == pytest.approx((heavy - light).sdev, rel=1e-6)
    assert joint.params["d"].partialsdev(data) == pytest.approx((heavy - light).partialsdev(data), rel=1e-6)


def test_three_point_fit_accepts_gvars():
    data = gv.dataset.avg_data(CHARGE_MOCK.draw(1))
    element = gv.gvar(1.27, 1e-4)
    ground = 0.5 + 0.5 * (element - 1.27) + gv.gvar(0, 1e-6)
    prior = {"V": [element, "0(1)"], "dE": [ground, "0.4(2)"]}
    fit = corecalc.fit(data, three_point=["3ptT8", "3ptT10"], initial="2pt", prior=prior)
    assert get_correlation(fit.params["V_00"], element) > 0.95
    assert get_correlation(fit.params["V_00"], fit.params["E0"]) > 0.99
    assert all(fit.plot(name).data for name in fit.figures)


def test_invalid_gvar_arrays_raise_specific_errors():
    data = gv.dataset.avg_data(SAMPLES)
    with pytest.raises(InputError, match="only some of its values"):
        corecalc.fit([*data, 0.1])
    with pytest.raises(InputError, match="one gvar or Obs for each time"):
        corecalc.fit([data, data])
