import subprocess
import sys

import numpy as np
import pytest

import corecalc
from corecalc import InputError
from tests.helpers import approx_rounding, get_example_path, make_mock
from tests.reporting.notebook.correlated_pair import FIT_OPTIONS, NOISE_CORRELATION, draw_pair, get_correlation

with np.printoptions():  # importing it changes how every array prints, in all other tests too
    import pyerrors as pe

REPLICAS = {"A653|r0": range(10, 1510, 10), "A653|r1": range(5, 2505, 10)}


def make_observables(samples, replicas=REPLICAS):
    ends = np.cumsum([len(numbers) for numbers in replicas.values()])[:-1]
    return [pe.Obs(np.split(column, ends), list(replicas), idl=list(replicas.values())) for column in samples.T]


def compute_error(obs):
    obs.gamma_method()
    return obs.dvalue


@pytest.mark.parametrize("call", [corecalc.fit, corecalc.average, corecalc.bootstrap])
@pytest.mark.parametrize("container", [list, np.array, pe.Corr])
def test_result_obs_use_input_ensemble(call, container):
    samples = draw_pair()["light"]
    result = call(container(make_observables(samples)), replicas=500, **FIT_OPTIONS)
    assert result.value("E0") == pytest.approx(call(samples, replicas=500, **FIT_OPTIONS).value("E0"), rel=0.01)
    assert list(result.obs) == list(result.params)
    for name, obs in result.obs.items():
        assert obs.value == approx_rounding(result.value(name)[0])
        assert obs.dvalue == pytest.approx(result.value(name)[1], rel=0.15)
        obs.gamma_method(S=0)
        assert obs.dvalue == pytest.approx(result.value(name)[1], rel=0.01)
        assert obs.idl == REPLICAS


def test_obs_and_params_of_separate_objects_are_correlated():
    corrs = [pe.Corr(make_observables(samples)) for samples in draw_pair().values()]
    light, heavy = (corecalc.fit(corr, **FIT_OPTIONS) for corr in corrs)
    assert get_correlation(light.params["E0"], heavy.params["E0"]) == pytest.approx(NOISE_CORRELATION, abs=0.05)
    expected = (heavy.params["E0"] - light.params["E0"]).sdev
    assert compute_error(heavy.obs["E0"] - light.obs["E0"]) == pytest.approx(expected, rel=0.15)
    unrelated = corecalc.fit(make_observables(draw_pair()["heavy"], {"B450": range(1, 401)}), **FIT_OPTIONS)
    assert get_correlation(light.params["E0"], unrelated.params["E0"]) == 0
    joint = corecalc.fit(
        dict(zip("lh", corrs)), spectrum={"l": "l", "h": "h"}, derived={"d": "h.E0 - l.E0"}, **FIT_OPTIONS
    )
    assert joint.obs["d"].dvalue == pytest.approx(expected, rel=0.15)
    assert compute_error(joint.obs["l.E0"] - light.obs["E0"]) < 0.3 * light.obs["E0"].dvalue


def test_replicas_are_matched_by_name():
    samples = make_mock().draw(3, 400)
    full = corecalc.fit(make_observables(samples), **FIT_OPTIONS)
    second = corecalc.fit(make_observables(samples[150:], {"A653|r1": REPLICAS["A653|r1"]}), exclude=[1], **FIT_OPTIONS)
    assert get_correlation(full.params["E0"], second.params["E0"]) == pytest.approx((250 / 400) ** 0.5, abs=0.08)
    assert second.obs["E0"].idl == {"A653|r1": range(15, 2505, 10)}


def test_autocorrelation_is_counted_once():
    result = corecalc.fit(make_observables(make_mock().draw(1, 4000, 0.8), {"slow": range(1, 4001)}), **FIT_OPTIONS)
    assert result.obs["E0"].e_tauint["slow"] == pytest.approx(4.5, rel=0.25)
    assert result.obs["E0"].dvalue == pytest.approx(result.value("E0")[1], rel=0.12)


def test_external_error_propagates_and_cancels():
    data = make_observables(make_mock().draw(1, 400))
    z, other = pe.cov_Obs([1.0, 2.0], [[0.05**2, 0.001], [0.001, 0.04]], "Z")
    scaled, unscaled = (corecalc.fit(source, **FIT_OPTIONS) for source in ([obs * z**2 for obs in data], data))
    assert scaled.obs["a0"].dvalue == pytest.approx(0.05 * 0.35, rel=0.02)
    assert compute_error(scaled.obs["a0"] / z) == pytest.approx(unscaled.obs["a0"].dvalue, rel=0.05)
    assert other.covobs.keys() <= scaled.obs["a0"].covobs.keys()


def test_padded_and_matrix_corrs_are_fitted():
    samples = make_mock("upsilon").draw(1, 400)
    padded = corecalc.fit(pe.Corr(make_observables(samples[:, 2:]), padding=[2, 0]), window=(2, 20), states=3)
    assert padded.value("a0") == pytest.approx(corecalc.fit(samples, window=(2, 20), states=3).value("a0"), rel=0.05)
    matrix = make_mock("matrix").draw(1, 400)
    corr = pe.Corr(
        [np.reshape(make_observables(timeslice.reshape(400, 4)), (2, 2)) for timeslice in matrix.swapaxes(0, 1)]
    )
    actual, expected = (corecalc.fit(source, key="correlator", window=(2, 12), states=3) for source in (corr, matrix))
    assert actual.value("E1") == pytest.approx(expected.value("E1"), rel=0.01)


def test_table_distinguishes_obs_list_from_source_list():
    data = make_observables(make_mock().draw(1, 400))
    for sources, count in ((data, 1), ([data, pe.Corr(data)], 2)):
        assert ["params" in row for row in corecalc.table(sources).rows] == [True] * count


def test_unsupported_obs_raise_specific_errors():
    samples = make_mock().draw(1, 400)
    data, other = make_observables(samples), make_observables(samples, {"B450": range(1, 401)})
    with pytest.raises(InputError, match="exactly one ensemble"):
        corecalc.fit([a + b for a, b in zip(data, other)])
    with pytest.raises(InputError, match="different configurations"):
        corecalc.fit([*other[1:], *make_observables(samples[:, :1], {"B450": range(2, 402)})])
    with pytest.raises(InputError, match="complex"):
        corecalc.fit([pe.CObs(obs, obs) for obs in data])
    with pytest.raises(InputError, match="is an Obs"):
        corecalc.fit(data, prior={"dE": [data[0]]})
    with pytest.raises(InputError, match="Use params"):
        _ = corecalc.fit(samples).obs


@pytest.mark.slow
def test_pyerrors_is_optional():
    path = str(get_example_path("pion"))
    code = f"import sys, corecalc; sys.modules['pyerrors'] = None; print(corecalc.fit({path!r}).params)"
    assert "E0" in subprocess.check_output([sys.executable, "-c", code], text=True)
