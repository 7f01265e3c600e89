"""Results on public data match the references, within the references' tolerances."""

import json

import numpy as np
import pytest

import corecalc
from corecalc.analysis.opening import open_pipeline
from tests.helpers import compute_pull, get_half_width, get_warning_codes
from tests.references import REFERENCE_FITS, list_nist_analyses, load_reference


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCE_FITS)
def test_fit_matches_reference(shared, name):
    pipeline, expected = load_reference(shared, name)
    result, expected = pipeline.fit.to_dict(), expected["fit"]
    assert (result["chi2"], result["logGBF"]) == pytest.approx((expected["chi2"], expected["logGBF"]), abs=0.01)
    assert result["dof"] == expected["dof"]
    for parameter, target in expected["params"].items():
        actual = result["params"][parameter]
        assert abs(abs(actual["mean"]) - abs(target["mean"])) < 0.02 * target["sdev"]
        assert actual["sdev"] == pytest.approx(target["sdev"], rel=0.01)
        if not pipeline.settings.three_point:  # those references give no Hessian
            assert actual["sdev_hessian"] == pytest.approx(target.get("sdev_hessian", target["sdev"]), rel=0.02)


def test_formula_fits_match_reference(shared):
    assert len(list_nist_analyses(shared)) > 10
    for name in ["pcac", *list_nist_analyses(shared)]:
        pipeline, expected = load_reference(shared, name)
        for parameter, target in expected["fit"]["params"].items():
            mean, sdev = pipeline.fit.value(parameter)
            assert abs(mean - target["mean"]) < 0.01 * sdev, name
            assert sdev == pytest.approx(target["sdev"], rel=0.01), name
        automatic = pipeline.with_settings(pipeline.settings.edit(prior={})).fit
        assert automatic.chi2 == pytest.approx(pipeline.fit.chi2, abs=0.01), name


def assert_quantiles(draws, expected, tolerance):
    for name, target in expected.items():
        quantiles = np.array(target["quantiles"])
        limit = tolerance * np.array([3, 1, 1, 1, 3]) * (quantiles[3] - quantiles[1]) / 2
        assert np.all(np.abs(draws.quantiles[draws.names.index(name)] - quantiles) < limit), name


@pytest.mark.slow
@pytest.mark.parametrize("name", ["upsilon-3", "upsilon-4", "upsilon-5", "upsilon-6"])
def test_posterior_quantiles_match_reference(shared, name):
    pipeline, expected = load_reference(shared, name, ess=20_000)
    assert pipeline.chains.get_result().converged
    assert_quantiles(pipeline.chains.get_result(), expected["sample"], 0.1)


@pytest.mark.parametrize("name", ["upsilon-3", "upsilon-5"])
def test_bootstrap_quantiles_match_reference(shared, name):
    pipeline, expected = load_reference(shared, name)
    assert_quantiles(pipeline.bootstrap.get_result(), expected["bootstrap"], 0.2)


@pytest.mark.parametrize(
    ("name", "criterion"),
    [
        *(("toy-average", c) for c in ("AIC", "BAIC", "BPIC", "PPIC")),
        ("polynomial", "AIC"),
        ("polynomial", "logGBF"),
        ("continuum", "AIC"),
    ],
)
def test_average_matches_reference(shared, name, criterion):
    pipeline, expected = load_reference(shared, name, criterion=criterion)
    [(parameter, target)] = expected["average"].items()
    np.testing.assert_allclose([m["weight"] for m in pipeline.average.models], target[criterion]["weights"], atol=0.005)
    assert abs(pipeline.average.value(parameter)[0] - target[criterion]["mean"]) < 0.02 * target[criterion]["sdev"]
    assert pipeline.average.value(parameter)[1] == pytest.approx(target[criterion]["sdev"], rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"exclude": range(51, 226)}, {"svdcut": 0.01}, {"exclude": range(51, 226), "svdcut": 0.01}], ids=str
)
def test_fit_bootstrap_and_metropolis_agree_on_etas(shared, options):
    pipeline = open_pipeline(
        shared / "data/etas.data", {name: list(v) if name == "exclude" else v for name, v in options.items()}
    )
    for draws in (pipeline.bootstrap.get_result(), pipeline.chains.get_result()):
        assert draws.value("E0")[1] == pytest.approx(pipeline.fit.value("E0")[1], rel=0.1)


@pytest.mark.slow
def test_metropolis_agrees_with_the_bootstrap_on_staggered_data(shared):
    pipeline, _ = load_reference(shared, "ds-oscillating")
    assert pipeline.chains.get_result().converged
    assert get_half_width(pipeline.chains.get_result(), "E0") == pytest.approx(
        get_half_width(pipeline.bootstrap.get_result(), "E0"), rel=0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "key", "energy", "error", "max_sdev"),
    [
        ("etas.data", None, 0.41623, 0.00012, 0.0002),
        ("etab.h5", "3s1.ll", 0.29351, 0.00042, 0.0007),
        ("etab.h5", "1s0", 0.25623, 0.00030, 0.0006),
        ("etab.h5", "1s0.gd", 0.25623, 0.00030, 0.0015),
        ("Ds-Ds.h5", "Ds", 1.3111, 0.0008, 0.002),
        ("etas-Ds.h5", "etas", 0.41623, 0.00012, 0.0002),
        ("antiperiodic.data", "etas.pa", 0.4475, 0.0004, 0.0012),
        ("antiperiodic.data", "etas.pp", 0.4475, 0.0004, 0.0008),
        ("callat_a12m220XL_test.h5", ["spec/proton[0,0]", "spec/proton[1,0]"], 0.61, 0.01, 0.02),
        ("callat_a12m220XL_test.h5", "spec/piplus[0,0]", 0.13419, 0.00007, 0.00014),
        ("corr_pure.dat", None, 0.2945, 0.0005, 0.001),
        ("corr.dat", None, 0.2945, 0.0005, 0.008),
        ("f_P.json.gz", None, 0.206, 0.008, 0.02),
        ("etmc-pion.txt", None, 0.1445, 0.0007, 0.001),
        ("etmc-two-pions.txt", None, 0.2973, 0.0012, 0.002),
        ("samplecf.RData", None, 0.14462, 0.00045, 0.0008),
        ("example_data.csv", None, 0.8, 0, 0.002),
    ],
)
def test_default_settings_recover_published_energy(shared, file, key, energy, error, max_sdev):
    """The error has a lower bound and the upper bound `max_sdev`, so that an inflated error cannot pass."""
    mean, sdev = corecalc.average(shared / "data" / file, key=key).value("E0")
    assert abs(mean - energy) < 2 * np.hypot(sdev, error)
    assert 0.4 * error < sdev < max_sdev


@pytest.mark.parametrize(
    ("file", "key", "message"),
    [
        ("lalibe_2pt_spectrum.h5", None, "only 1 sample"),
        ("polynomial.csv", None, "does not decay"),
        ("Ds-Ds.h5", "DsDsT15", "three-point"),
        ("pcac/f_A.json.gz", None, "hardly determine"),
        ("etab.h5", ["1s0.gg", "3s1.gg"], "do not share their ground state"),
    ],
)
def test_unfittable_data_raise_specific_error(shared, file, key, message):
    with pytest.raises(corecalc.InputError, match=message):
        corecalc.average(shared / "data" / file, key=key)


def test_missing_plateau_is_reported(shared):
    assert "no-plateau" in get_warning_codes(corecalc.average(shared / "data/onlinemeas"))


@pytest.mark.slow
def test_input_files_give_expected_results(shared):
    directory = shared / "inputs"
    baseline = corecalc.average(directory / "clean.txt").value("E0")
    messages = {
        "exceptional-sample.txt": r"exclude = \[42\]",
        "pure-noise.txt": "no signal",
        "one-sample.txt": "1 sample",
        "cut-off.txt": "line 60",
        "jackknife.txt": "resampled",
    }
    for name, entry in json.loads((directory / "expected.json").read_text())["files"].items():
        if entry["expect"] in ("refusal", "same when told"):
            with pytest.raises(corecalc.InputError, match=messages[name]):
                corecalc.average(directory / name)
        if entry["expect"] == "E0":
            result = corecalc.average(directory / name)
            assert result.analysis.correlator[0].period == entry["period"], name
            assert compute_pull(result, "E0", 0.42) < 3, name
            assert result.value("E0")[1] < 8 * baseline[1], name
        elif entry["expect"] != "refusal":
            result = corecalc.average(directory / name, resampled="jackknife" if "told" in entry["expect"] else None)
            assert result.value("E0") == pytest.approx(baseline, rel=1e-3), name


@pytest.mark.parametrize("matrix", ["1s0", "3s1"])
def test_full_matrix_has_smaller_error_than_elements(shared, matrix):
    full, *elements = (corecalc.average(shared / "data/etab.h5", key=matrix + key) for key in ("", ".ll", ".gg"))
    assert full.value("E0")[1] < min(element.value("E0")[1] for element in elements)


@pytest.mark.slow
def test_resampled_average_is_finite_for_late_windows_and_smeared_correlator(shared):
    for key, ranges in (("3s1.ll", {"tmin": (8, 17)}), ("1s0.gg", {})):
        pipeline = open_pipeline(shared / "data/etab.h5", {"key": key, "replicas": 1000})
        pipeline = pipeline.with_settings(pipeline.settings.edit("average", **ranges))
        result = pipeline.resample_average("bootstrap").get_result()
        assert len(result.values) + result.dropped == 1000
        assert np.isfinite(result.value("E0")).all()
        assert ranges or get_half_width(result, "E0") == pytest.approx(pipeline.average.value("E0")[1], rel=0.25)


@pytest.mark.slow
def test_field_files_give_expected_results(shared):
    directory = shared / "field"
    for name, entry in json.loads((directory / "expected.json").read_text()).items():
        if "refusal" in entry["expect"]:
            with pytest.raises(corecalc.InputError, match=r"slower term|only 1 sample"):
                corecalc.average(directory / name)
            continue
        result = corecalc.average(directory / name, key=entry.get("key"))
        mean, sdev = result.value("E0")
        if entry["expect"] == "same":
            expected = corecalc.average(directory / entry["same_as"], **entry.get("options", {})).value("E0")
            assert (mean, sdev) == pytest.approx(expected, abs=0.1 * expected[1]), name
        else:
            assert abs(mean - entry["E0"]) < 3 * sdev, name
            assert sdev < entry["sdev_at_most"], name
        if "a0_sdev" in entry:
            assert result.value("a0")[1] == pytest.approx(entry["a0_sdev"], rel=0.2)


@pytest.mark.slow
def test_chains_sample_both_signs_of_highest_matrix_states(shared):
    """Either sign-flip move alone gives 45%. With neither, all chains stay in one mode and agree on 13%."""
    chains = corecalc.sample(shared / "data/etab.h5", key="3s1", t0=1, ess=1000)
    assert chains.converged
    assert (chains.draws["a_g4"] < 0).mean() == pytest.approx(0.45, abs=0.05)
