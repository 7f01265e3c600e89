"""Three-point analyses, from the data keys to the matrix element."""

import numpy as np
import pytest

import corecalc
from corecalc import InputError
from corecalc.analysis.opening import open_pipeline
from corecalc.config.three_point_keys import build_three_point_settings
from corecalc.dashboard.state import edits
from corecalc.inference.estimators.ratios import compute_ratio, iter_summation_slopes
from corecalc.synthetic import CHARGE_MOCK, ThreePointMock
from tests.helpers import compute_pull, make_mock
from tests.mocks import THREE_POINT_MOCKS, ThreePointCase, compute_coverage

KEYS = [f"3ptT{separation}" for separation in CHARGE_MOCK.separations]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "keys", "mean", "sdev"),
    [("etas-Ds.h5", ["3ptT15", "3ptT16"], 0.76716, 0.00085), ("Ds-Ds.h5", ["DsDsT15", "DsDsT18"], 0.1065, 0.002)],
)
def test_default_analysis_matches_corrfitter(shared, file, keys, mean, sdev):
    element = corecalc.average(shared / "data" / file, three_point=keys).params["V_00"]
    assert abs(element.mean - mean) < 2 * np.hypot(sdev, element.sdev)
    assert element.sdev < 2.5 * sdev


@pytest.mark.slow
def test_nucleon_charge_coverage():
    results = [ThreePointCase("Nucleon").run_mock(seed) for seed in range(25)]
    coverage_68, coverage_95 = compute_coverage(results)
    assert coverage_68 >= 0.58
    assert coverage_95 >= 0.88
    assert np.median(results, axis=0)[1] < 0.075


@pytest.mark.parametrize("title", ["Unlike states", "Staggered"])
def test_endpoints_are_inferred_and_element_is_recovered(title):
    truth, samples = THREE_POINT_MOCKS[title]
    data = truth.draw(1, samples)
    result = corecalc.average(data, three_point=[key for key in data if key[0] == "3"])
    entry = result.analysis.three_point[0]
    assert (entry.initial, entry.final, entry.symmetric) == ("2pt", "final" if truth.final else "2pt", not truth.final)
    assert compute_pull(result, "V_00", 1) < 3


def test_ratio_and_summation_are_exact_for_ground_states():
    endpoints = [
        make_mock(energies=(e,), amplitudes=(a,), period=0, times=16, noise=1e-4) for e, a in ((0.3, 0.5), (0.5, 2))
    ]
    truth = ThreePointMock(initial=endpoints[0], final=endpoints[1], elements=((0.7,),), separations=(6, 9), noise=1e-4)
    ensemble = open_pipeline(truth.draw(1), {"three_point": ["3ptT6", "3ptT9"]}).setup.ensemble
    ratios = [(separation, compute_ratio(ensemble, ensemble.mean, c, 0, 1)) for c, separation in ((2, 6), (3, 9))]
    np.testing.assert_allclose(np.concatenate([estimate.mean for _, estimate in ratios]), 0.7, rtol=1e-3)
    [(min_separation, slope, sdev)] = iter_summation_slopes(ratios, 1, ensemble)
    assert min_separation == 6
    assert abs(slope - 0.7) < 4 * sdev < 0.002
    shift = 1e-7 * ensemble.mean * np.random.default_rng(0).standard_normal(len(ensemble.mean))
    shifted = compute_ratio(ensemble, ensemble.mean + shift, 2, 0, 1).mean
    np.testing.assert_allclose(shifted - ratios[0][1].mean, ratios[0][1].gradient @ shift, atol=1e-12)


def test_each_current_has_separate_elements():
    data = CHARGE_MOCK.draw(1)
    other = {f"scalar_tsep={key[4:]}": -0.5 * CHARGE_MOCK.draw(2)[key] for key in KEYS}
    result = corecalc.average(data | other, three_point=[*KEYS, *other])
    assert compute_pull(result, "V_00", 1.27) < 3
    assert compute_pull(result, "V2_00", -0.635) < 3
    assert {entry.current for entry in build_three_point_settings(["a/T8", "b/T10"])} == {"V"}


def test_long_table_with_separation_column_is_read(tmp_path):
    data = CHARGE_MOCK.draw(1, 200)
    rows = [f"{c},{key[4:]},{t},{v}" for key in KEYS for c, row in enumerate(data[key]) for t, v in enumerate(row)]
    (tmp_path / "three.csv").write_text("\n".join(["cfg,tsep,tau,value", *rows]))
    np.savetxt(tmp_path / "two.txt", data["2pt"])
    keys = [key for key in open_pipeline(tmp_path, {}).dataset.shapes if "tsep" in key]
    actual, expected = corecalc.average(tmp_path, three_point=keys), corecalc.average(data, three_point=KEYS)
    assert actual.value("V_00") == pytest.approx(expected.value("V_00"), rel=1e-3)


def test_margin_and_min_separation_change_independently():
    pipeline = open_pipeline(CHARGE_MOCK.draw(1), {"three_point": KEYS, "margin": 1})
    for name, value, cuts in (("separation", 10, (1, 10)), ("margin", 3, (3, 10)), ("separation", 6, (3, 6))):
        pipeline = pipeline.with_settings(edits.with_cut(pipeline, name, value))
        assert tuple(pipeline.selection.candidate.cuts.values()) == cuts


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data | {"2pt": data["2pt"][:700]}, "same configurations"),
        (lambda data: {key: data[key] for key in KEYS}, "no two-point function"),
        (lambda data: data | {"3ptT12": data["3ptT12"][:, :8]}, "separation of 7, and not of 12"),
    ],
)
def test_inconsistent_three_point_data_are_rejected(change, message):
    with pytest.raises(InputError, match=message):
        corecalc.average(change(CHARGE_MOCK.draw(1)), three_point=KEYS)


def test_two_point_key_path_may_contain_3pt():
    assert compute_pull(corecalc.average({"run_3pt/pion": make_mock().draw(1)}), "E0", 0.18) < 3
