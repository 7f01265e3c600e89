"""Automatic settings that are inferred from the data."""

import numpy as np
import pytest

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.data.key_selection import find_matrices
from tests.helpers import approx_rounding, compute_pull, get_warning_codes, make_mock, split_matrix


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e18, 1e-18, -1])
@pytest.mark.parametrize("name", ["pion", "nucleon", "staggered"])
def test_energy_is_invariant_under_scale_and_sign(name, scale):
    samples = make_mock(name).draw(1)
    expected = corecalc.average(samples).value("E0")
    assert corecalc.average(samples * scale).value("E0") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("energy", "gap", "times"), [(0.02, 0.08, 256), (0.4, 0.6, 32), (3.0, 0.5, 24)])
def test_automatic_priors_scale_with_lattice_spacing(energy, gap, times):
    truth = make_mock(energies=(energy, energy + gap, energy + 2.2 * gap), times=times, period=times, growth=0)
    result = corecalc.average(truth.draw(2, 300))
    assert compute_pull(result, "E0", energy) < 3
    assert result.value("E0")[1] < 0.01 * energy


@pytest.mark.parametrize("period", [48, -48, 47])
@pytest.mark.parametrize("part", ["whole", "folded", "middle"])
def test_period_is_detected(period, part):
    samples = make_mock(period=period, times=abs(period)).draw(3)
    half = (abs(period) - (period < 0)) // 2
    samples = {"whole": samples, "folded": samples[:, : half + 1], "middle": samples[:, 5:-4]}[part]
    result = corecalc.average(samples, t0=5 * (part == "middle"))
    assert result.analysis.correlator[0].period == period
    assert compute_pull(result, "E0", 0.18) < 3


@pytest.mark.parametrize("seed", range(12))
def test_noisy_tail_is_cut_and_not_folded(seed):
    result = corecalc.average(make_mock("nucleon", times=32).draw(seed))
    assert result.analysis.correlator[0].period == 0
    assert "noise-cut" in get_warning_codes(result)
    assert max(model["tmax"] for model in result.models) < 28


def test_baryon_is_not_folded_and_contact_term_is_excluded():
    forward = make_mock("nucleon", growth=0.05).draw(1)
    backward = make_mock("nucleon", energies=(0.9, 1.4, 2.0)).draw(2)
    samples = forward - np.roll(backward[:, ::-1], 1, axis=1)
    samples[:, :2] *= [0.05, 0.1]
    result = corecalc.average(samples)
    assert result.analysis.correlator[0].period == 0
    assert result.analysis.average.tmin[0] == 2
    assert compute_pull(result, "E0", 0.62) < 3


def test_rising_effective_mass_selects_signed_amplitudes():
    ground = make_mock("upsilon", energies=(0.3,), amplitudes=(1.0,)).draw(1)
    result = corecalc.average(ground - 0.5 * np.exp(-0.8 * np.arange(24)))
    assert "A" in result.analysis.prior
    assert result.value("A1")[0] < 0
    assert compute_pull(result, "E0", 0.3) < 3


def test_oscillation_is_detected_without_false_positives():
    staggered = corecalc.average(make_mock("staggered").draw(1))
    assert len({model["oscillating"] for model in staggered.models}) == 3
    assert compute_pull(staggered, "E0", 0.9) < 3
    assert compute_pull(staggered, "Eo0", 1.05) < 3
    for seed in range(10):
        assert corecalc.fit(make_mock("toy").draw(seed)).analysis.model.oscillating == 0


@pytest.mark.parametrize("times", [8, 12])
def test_short_lattice_includes_excited_states(times):
    mock = make_mock(energies=(0.6, 1.3, 2.0), times=times, period=times)
    results = [corecalc.average(mock.draw(seed)) for seed in range(10)]
    for result in results:
        assert compute_pull(result, "E0", 0.6) < 3
    assert "no-plateau" in get_warning_codes(results[0])


def test_nucleon_with_few_usable_times_is_unbiased():
    noisy = make_mock("nucleon", noise=0.1, growth=0.45, correlation=0.5)
    assert np.median([compute_pull(corecalc.average(noisy.draw(seed, 100)), "E0", 0.62) for seed in range(20)]) < 1


@pytest.mark.slow
def test_open_boundary_does_not_bias_average():
    truth = make_mock("upsilon", energies=(0.1, 0.6, 1.1, 1.6, 2.1), times=48, growth=0)
    boundary = 1 - np.exp(-0.2 * (47.2 - np.arange(48)))
    pulls = [compute_pull(corecalc.average(truth.draw(seed) * boundary), "E0", 0.1) for seed in range(15)]
    assert np.median(pulls) < 1.2


@pytest.mark.parametrize(("first", "count", "t0"), [(1, 48, 1), (1, 47, 1), (0, 49, 0), (-5, 48, -5)])
def test_t0_is_inferred_without_time_column(first, count, t0):
    result = corecalc.average(make_mock().draw(2)[:, np.arange(first, first + count) % 48])
    assert (result.analysis.correlator[0].t0, result.analysis.correlator[0].period) == (t0, 48)
    assert compute_pull(result, "a0", 0.35) < 3


@pytest.mark.slow
def test_light_noisy_pion_period_equals_file_length():
    light = make_mock(energies=(0.1, 0.7, 1.4), noise=0.4, growth=0)
    assert {corecalc.fit(light.draw(seed, 30)).analysis.correlator[0].period for seed in range(20)} == {48}


def test_energy_is_recovered_from_normalised_samples():
    samples = make_mock("upsilon").draw(2)
    assert compute_pull(corecalc.average(samples / samples[:, 3:4]), "E0", 0.3) < 3


@pytest.mark.parametrize("staggered", [(0.9, 0.22), (1.0, 0.6)], ids=["cancelling", "dominant"])
def test_energy_is_recovered_with_strong_oscillation(staggered):
    non_oscillating, t = make_mock("staggered", oscillating=()), np.arange(48)
    partner = staggered[1] ** 2 * (np.exp(-staggered[0] * t) + np.exp(-staggered[0] * (48 - t)))
    for sign in (1, -1):
        result = corecalc.average(non_oscillating.draw(2) - sign * (-1.0) ** t * partner)
        assert result.analysis.correlator[0].sign == 1
        assert compute_pull(result, "E0", 0.9) < 3


def test_constant_term_is_recovered():
    result = corecalc.average(make_mock(energies=(0.3, 0.9, 1.5)).draw(1) + 0.002, constant=True)
    assert compute_pull(result, "E0", 0.3) < 3
    assert compute_pull(result, "const", 0.002) < 3


def test_matrix_is_selected_by_name_or_element_keys():
    samples = split_matrix(make_mock("matrix").draw(1))
    result = corecalc.average(samples, key="m")
    assert [(c.key, c.also) for c in result.analysis.correlator] == [("m.ll", ()), ("m.ls", ("m.sl",)), ("m.ss", ())]
    assert compute_pull(result, "E0", 0.35) < 3
    assert compute_pull(result, "E1", 0.8) < 3
    assert compute_pull(result, "a_s0", 0.85) < 3
    assert result.value("a_l1")[0] * result.value("a_s1")[0] < 0
    assert corecalc.average(samples, key=list(samples)).value("E0") == approx_rounding(result.value("E0"))


def test_matrix_with_more_points_than_samples_uses_svdcut():
    result = corecalc.average(split_matrix(make_mock("matrix").draw(1, 15)), key="m")
    assert "SVD cut" in result.treatment
    assert compute_pull(result, "E0", 0.35) < 3


def test_cosh_and_sinh_share_energies_but_not_amplitudes():
    pair = {"even": make_mock().draw(2), "odd": 4 * make_mock(period=-48).draw(3)}
    result = corecalc.average(pair, key=["even", "odd"])
    assert [c.period for c in result.analysis.correlator] == [48, -48]
    assert compute_pull(result, "E0", 0.18) < 3
    assert compute_pull(result, "a_even0", 0.35) < 3
    assert compute_pull(result, "a_odd0", 0.7) < 3


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["c[0,0]", "c[0,1]", "c[1,0]", "c[1,1]"], ["c"]),
        (["pi_LL", "pi_LS", "pi_SS", "rho_LL"], ["pi"]),
        (["pi/wall_wall", "pi/wall_point", "pi/point_point"], ["pi"]),
        (["C11", "C12", "C21", "C22"], ["C"]),
        (["c[0,0]", "c[1,0]"], []),
        (["etas.pp", "etas.pa"], []),
    ],
)
def test_matrices_are_detected_from_keys(keys, expected):
    assert list(find_matrices(keys)) == expected


def test_default_key_is_first_longest_and_reported():
    samples = make_mock().draw(1)
    result = corecalc.fit({"short": samples[:, :20], "long": samples, "other": 2 * samples})
    assert result.analysis.correlator[0].key == "long"
    assert "default-key" in get_warning_codes(result)


def test_choices_record_origin():
    choices = {c.name: c for c in open_pipeline(make_mock().draw(1), {"states": 3, "bin": 2}).choices}
    assert choices["correlator.1.period"][1:] == (48, "the correlator's symmetry")
    assert choices["correlator.1.window"].origin == "the model of most weight"
    assert choices["prior.dE"].origin == "the effective mass"
    assert {choices["model.states"].origin, choices["data.bin"].origin} == {"the user"}
