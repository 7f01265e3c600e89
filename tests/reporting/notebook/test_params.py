import pickle

import gvar as gv
import numpy as np
import pytest

import corecalc
from corecalc import InputError
from corecalc.analysis.opening import open_pipeline
from corecalc.reporting.notebook.covariance_split import split_covariance
from tests.helpers import make_mock, save_samples
from tests.reporting.notebook.correlated_pair import FIT_OPTIONS, NOISE_CORRELATION, draw_pair, get_correlation

FAST_OPTIONS = {"replicas": 1000, "ess": 1000, **FIT_OPTIONS}


def fit_energy(source, **options):
    return corecalc.fit(source, **FIT_OPTIONS | options).params["E0"]


def test_hyperfine_splitting_from_two_calls(shared):
    upsilon, etab = (corecalc.average(shared / "data/etab.h5", key=key, t0=1) for key in ("3s1.ll", "1s0.ll"))
    splitting = upsilon.params["E0"] - etab.params["E0"]
    assert abs(splitting.mean - 0.03751) < 2 * 0.00023
    assert 0.0002 < splitting.sdev < 0.0004


def test_separate_averages_match_joint_spectra_correlation():
    data = draw_pair(6)
    light, heavy = (corecalc.average(data, key=key).params["E0"] for key in data)
    joint = corecalc.average(data, spectrum={key: key for key in data}, derived={"d": "heavy.E0 - light.E0"})
    assert (heavy - light).sdev == pytest.approx(joint.value("d")[1], rel=0.02)
    assert (heavy - light).sdev < 0.5 * np.hypot(heavy.sdev, light.sdev)


def test_pickling_preserves_correlations():
    average = corecalc.average(make_mock().draw(1))
    assert get_correlation(pickle.loads(pickle.dumps(average)).params["E0"], average.params["E0"]) > 0.9


@pytest.mark.parametrize("call", [corecalc.fit, corecalc.average, corecalc.bootstrap, corecalc.sample])
def test_calls_are_correlated_and_preserve_covariance(call):
    data = draw_pair()
    light, heavy = (call(data, key=key, derived={"gap": "E1 - E0"}, **FAST_OPTIONS) for key in data)
    shared = np.array([r.linearization.loadings.matrix[r.names.index("E0")] for r in (light, heavy)])
    assert np.corrcoef(shared)[0, 1] == pytest.approx(NOISE_CORRELATION, abs=0.03)
    covariance = gv.evalcov([light.params["E0"], heavy.params["E0"]])[0, 1]
    if call is not corecalc.average:  # averages also share their choice of model
        assert covariance == pytest.approx(shared[0] @ shared[1], rel=0.05)
    params, sdev = [light.params[name] for name in light.names], light.estimate.sdev
    assert gv.mean(params).tolist() == light.estimate.mean.tolist()
    assert gv.sdev(params) == pytest.approx(sdev, rel=1e-7)
    assert gv.evalcorr(params) == pytest.approx(light.estimate.covariance / sdev / sdev[:, None], abs=1e-7)


@pytest.mark.slow
def test_error_of_difference_is_calibrated():
    pulls = []
    for seed in range(100):
        data = draw_pair(seed, 200)
        difference = fit_energy(data, key="heavy") - fit_energy(data, key="light")
        pulls.append((difference.mean - 0.04) / difference.sdev)
    assert 0.6 <= np.mean(np.abs(pulls) < 1) <= 0.88
    assert np.mean(np.abs(pulls) < 1.96) >= 0.9


def test_ensemble_identity_determines_correlation(tmp_path, monkeypatch):
    data = draw_pair(2)
    light, heavy = data.values()
    assert get_correlation(fit_energy(light), fit_energy(heavy)) == 0
    assert get_correlation(fit_energy(light, ensemble="A"), fit_energy(heavy, ensemble="B")) == 0
    assert get_correlation(fit_energy(light, ensemble="A"), fit_energy(heavy, ensemble="A")) > 0.85
    before = fit_energy(data, key="light")
    data["twice"] = 2 * light
    assert get_correlation(before, fit_energy(data, key="twice")) > 0.9

    monkeypatch.chdir(tmp_path)
    before = fit_energy(save_samples(tmp_path, light))
    assert get_correlation(before, fit_energy("samples.txt")) > 0.9
    assert get_correlation(before, fit_energy(save_samples(tmp_path, draw_pair(3, 300)["light"]))) == 0


def write_numbered_csv(directory, name, samples, numbers):
    rows = [f"{n},{t},{value!r}" for n, row in zip(numbers, samples.tolist()) for t, value in enumerate(row)]
    (directory / name).write_text("\n".join(["cfg,t,C", *rows]))
    return directory / name


def test_configurations_are_matched_by_id_or_index(tmp_path):
    samples, numbers = make_mock().draw(4, 800), 10 * np.arange(800)
    full = fit_energy(write_numbered_csv(tmp_path, "whole.csv", samples, numbers), ensemble="numbered")
    late = fit_energy(write_numbered_csv(tmp_path, "late.csv", samples[400:], numbers[400:]), ensemble="numbered")
    early = fit_energy(samples[:400], ensemble="numbered")
    assert [get_correlation(full, late), get_correlation(full, early)] == pytest.approx([0.5**0.5] * 2, abs=0.06)
    assert get_correlation(early, late) == 0
    assert get_correlation(full, fit_energy(samples, ensemble="numbered", exclude=[1, 2])) > 0.93


def test_calls_on_one_file_of_means_are_correlated(tmp_path):
    mean = make_mock().compute_mean()[:25, 0, 0]
    noisy = mean * (1 + 0.002 * np.random.default_rng(0).standard_normal(25))
    path = save_samples(tmp_path, np.column_stack([np.arange(25), noisy, 0.002 * mean]))
    first, second = (fit_energy(path, period=48, covariance="diagonal", window=(t, 24), states=1) for t in (14, 16))
    # For nested windows, the covariance of the two estimates is the variance of the one with more points.
    assert get_correlation(first, second) == pytest.approx(first.sdev / second.sdev, rel=0.01)


def test_several_spectra_are_correlated_with_separate_calls():
    data, scale = draw_pair(5), gv.gvar(0.0884321, 0.0006123)
    joint = corecalc.fit(
        data, spectrum={key: key for key in data}, inputs={"a": scale}, derived={"m": "heavy.E0 / a"}, **FIT_OPTIONS
    )
    assert get_correlation(joint.params["light.E0"], fit_energy(data, key="heavy")) > 0.85
    assert get_correlation(joint.params["light.E0"], joint.parts["heavy"].params["E0"]) > 0.85
    assert (joint.params["m"] * scale).sdev == pytest.approx(joint.value("heavy.E0")[1], rel=1e-3)


@pytest.mark.parametrize("call", [corecalc.fit, corecalc.average])
def test_inputs_are_shared_between_calls(call):
    options = {"inputs": {"a": "0.088(6)"}, "derived": {"m": "E0 / a"}, **FIT_OPTIONS}
    first, second = (call(make_mock().draw(seed), **options).params for seed in (1, 2))
    assert (first["m"] / second["m"]).sdev == pytest.approx((first["E0"] / second["E0"]).sdev, rel=0.01)


def test_correlated_inputs_are_rejected():
    samples, scale = make_mock().draw(1), gv.gvar(1, 0.1)
    for inputs in ({"a": scale, "b": 2 * scale}, {"a": fit_energy(samples)}):
        with pytest.raises(InputError, match="inputs must be independent"):
            corecalc.fit(samples, inputs=inputs, derived={"m": "E0 / a"})


def test_nan_quantity_does_not_affect_others():
    fit = corecalc.fit(make_mock().draw(1), derived={"bad": "log(-E0)", "two": "2"}, **FIT_OPTIONS)
    assert np.isnan(fit.params["bad"].mean)
    assert (fit.params["two"].mean, fit.params["two"].sdev) == (2, 0)
    assert fit.params["E0"].sdev == pytest.approx(fit.value("E0")[1], rel=1e-7)


def test_gvars_are_allocated_lazily_and_once():
    samples, before = make_mock().draw(1011), len(gv.gvar.cov)
    results = [corecalc.fit(samples, **FIT_OPTIONS), corecalc.average(samples), open_pipeline(samples, {}).average]
    assert all(result.to_dict() for result in results)
    assert len(gv.gvar.cov) == before
    count = sum(len(result.params) for result in results[:2])
    assert len(gv.gvar.cov) == before + len(samples) + len(results[1].linearization.get_model_loadings().labels) + count


def test_params_follow_switch_gvar():
    samples = make_mock().draw(1012)
    fit_energy(samples)
    gv.switch_gvar()
    try:
        assert get_correlation(fit_energy(samples), fit_energy(samples) + gv.gvar(0, 1e-9)) > 0.9
    finally:
        gv.restore_gvar()


@pytest.mark.parametrize("seed", range(20))
def test_split_covariance_preserves_total_and_first_shared_part(seed):
    rng = np.random.default_rng(seed)
    total, part = (rng.standard_normal((8, rng.integers(1, 12))) for _ in range(2))
    total[5], part[5] = total[0] - total[1], part[0] - part[1]
    part[2] *= 0.9 * np.linalg.norm(total[2]) / np.linalg.norm(part[2])
    expected, shared, order = total @ total.T, part @ part.T, [2, 0, 1, 5, 3, 4, 6, 7]
    adjustment, residual = split_covariance(expected, shared, order)
    assert adjustment @ shared @ adjustment.T + residual @ residual.T == pytest.approx(expected, abs=1e-7)
    assert adjustment[2] @ part == pytest.approx(part[2], abs=1e-7)
    assert split_covariance(expected + shared, shared, order).adjustment @ part == pytest.approx(part, abs=1e-6)


@pytest.mark.parametrize("method", ["jackknife", "bootstrap"])
def test_resampled_average_matches_direct_average(method):
    samples = make_mock().draw(1)
    direct, resampled = corecalc.average(samples), corecalc.average(samples, resample=method, replicas=200)
    assert (resampled.method, len(resampled.draws["E0"])) == (method, 200)
    assert resampled.params["E0"].sdev == pytest.approx(direct.params["E0"].sdev, rel=0.25)
    statistical = np.sum(direct.linearization.loadings.matrix[direct.names.index("E0")] ** 2)
    assert gv.evalcov([resampled.params["E0"], direct.params["E0"]])[0, 1] == pytest.approx(statistical, rel=0.15)


def test_invalid_keywords_raise_specific_errors():
    with pytest.raises(InputError, match="Only average takes resample"):
        corecalc.fit(make_mock().draw(1), resample="jackknife")
    with pytest.raises(InputError, match='must be "bootstrap" or "jackknife"'):
        corecalc.average(make_mock().draw(1), resample="jack")
    with pytest.raises(InputError, match="must be a name"):
        corecalc.average(make_mock().draw(1), ensemble=3)
