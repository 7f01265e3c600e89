"""Each lesson's claim is true for its data, before and after the student's task."""

import numpy as np
import pytest

from corecalc import InputError
from corecalc.analysis.checks.method_comparison import compare_methods
from corecalc.config import PriorSettings
from corecalc.dashboard.state.workspace import open_lesson
from corecalc.data.readers import collect_files, read_dataset
from corecalc.synthetic import BUNDLED_MOCKS, write_examples
from tests.helpers import compute_pull, get_example_path, get_half_width


def build_lesson_pipeline(name, *section, **changes):
    pipeline = open_lesson(name).pipeline
    return pipeline.with_settings(pipeline.settings.edit(*section, **changes))


def test_ground_state_converges_with_state_count():
    first, *_ = fits = [build_lesson_pipeline("states", "model", states=n).fit for n in range(2, 7)]
    assert compute_pull(first, "E0", 0.3) > 5
    assert first.Q < 1e-6
    assert all(
        compute_pull(fit, "E0", fits[-1].value("E0")[0]) < 0.3 and compute_pull(fit, "E0", 0.3) < 1 and fit.Q > 0.1
        for fit in fits[2:]
    )


def test_narrow_wrong_prior_biases_all_three_methods():
    pipeline = build_lesson_pipeline("tight-prior")
    for result in (pipeline.fit, pipeline.bootstrap.get_result(), pipeline.chains.get_result()):
        assert compute_pull(result, "E0", 0.62) > 10
        assert result.value("E0")[0] == pytest.approx(0.7, abs=0.015)
    assert pipeline.fit.Q < 1e-6
    assert (
        compute_pull(
            build_lesson_pipeline("tight-prior", prior={"dE": PriorSettings(lognormal=("0.70(30)", "0.5(3)"))}).fit,
            "E0",
            0.62,
        )
        < 1
    )


def test_bootstrap_with_fixed_priors_underestimates_error():
    fixed, resampled = (
        build_lesson_pipeline("bootstrap-priors"),
        build_lesson_pipeline("bootstrap-priors", "bootstrap", priors=True),
    )
    expected = get_half_width(fixed.chains.get_result(), "E4")
    assert get_half_width(fixed.bootstrap.get_result(), "E4") < 0.5 * expected
    assert get_half_width(resampled.bootstrap.get_result(), "E4") == pytest.approx(expected, rel=0.3)


@pytest.mark.slow
def test_gaussian_approximation_fails_only_with_many_states():
    def compute_verdicts(pipeline):
        methods = {"Metropolis": pipeline.chains.get_result(), "bootstrap": pipeline.bootstrap.get_result()}
        return [compare_methods(pipeline.fit, methods, name) for name in ("E0", "E1")]

    ground, excited = compute_verdicts(build_lesson_pipeline("gaussian"))
    assert ground.agree
    assert "misses a low tail" in excited.text
    assert all(result.agree for result in compute_verdicts(build_lesson_pipeline("gaussian", "model", states=3)))


def test_weights_peak_at_plateau_start():
    pipeline = build_lesson_pipeline("weights")
    assert compute_pull(pipeline.fit, "E0", 0.3) > 20
    assert compute_pull(pipeline.average, "E0", 0.3) < 2
    weight = {model["tmin"]: model["weight"] for model in pipeline.average.models}
    is_unbiased = {
        t: compute_pull(build_lesson_pipeline("weights", "correlator", window=(t, 22)).fit, "E0", 0.3) < 2
        for t in weight
    }
    plateau = sorted(t for t in weight if all(unbiased for tmin, unbiased in is_unbiased.items() if tmin >= t))
    assert len(plateau) >= 7
    assert max(weight, key=weight.get) in plateau[:2]
    assert sum(fraction for t, fraction in weight.items() if t < plateau[0] - 2 or t in plateau[-3:]) < 0.05


def test_average_rejects_bad_fits_and_noisy_windows_inflate_error():
    with pytest.raises(InputError, match="No model fits"):
        _ = build_lesson_pipeline("bad-average").average
    good, noisy = (build_lesson_pipeline("bad-average", "average", tmin=(1, last)).average for last in (13, 27))
    assert compute_pull(good, "E0", 0.8) < 2
    assert noisy.value("E0")[1] > 1.5 * good.value("E0")[1]


def test_best_two_state_fit_misses_e1_and_averaged_posterior_covers_it():
    pipeline = build_lesson_pipeline("overconfident")
    two_states = build_lesson_pipeline("overconfident", "average", states=(2, 2)).average
    assert two_states.mixture.best_candidate.label == pipeline.fit.candidate.label
    assert pipeline.fit.Q > 0.3
    assert np.mean(pipeline.chains.get_result().draws["E1"] < 0.85) < 0.001
    posterior = pipeline.averaged_posterior.get_result()
    assert 0.1 < np.mean(posterior.draws["E1"] < 0.85) < 0.9
    assert get_half_width(posterior, "E1") > 2 * pipeline.fit.value("E1")[1]
    three = build_lesson_pipeline("overconfident", "model", states=3).fit
    assert compute_pull(three, "E1", 0.85) < 1
    assert three.value("E1")[1] > 2 * pipeline.fit.value("E1")[1]
    assert abs(three.Q - pipeline.fit.Q) < 0.2


def test_two_state_fit_has_good_q_and_biased_charge():
    two, three, four = (build_lesson_pipeline("charge", "model", states=n).fit for n in (2, 3, 4))
    assert compute_pull(two, "V_00", 1.27) > 5
    assert two.Q > 0.3
    assert all(compute_pull(fit, "V_00", 1.27) < 1 and fit.Q > 0.3 for fit in (three, four))


def test_linear_fit_to_all_spacings_biases_continuum_limit():
    linear, *others = (
        build_lesson_pipeline("continuum", "model", formula=f).fit for f in ("linear", "linear, fine", "quadratic")
    )
    assert compute_pull(linear, "physical", 0.13057) > 2.5
    assert all(
        compute_pull(fit, "physical", 0.13057) < 1.5 and fit.params["physical"].sdev > linear.params["physical"].sdev
        for fit in others
    )
    assert build_lesson_pipeline("continuum").average.models[0]["weight"] < 0.1


def test_bundled_examples_match_generator_output(tmp_path):
    write_examples(tmp_path)
    for name in BUNDLED_MOCKS:
        if name == "continuum":
            assert get_example_path(name).read_text() == (tmp_path / f"{name}.dat").read_text()
            continue
        bundled, generated = (
            read_dataset(collect_files(path)) for path in (get_example_path(name), tmp_path / f"{name}.dat")
        )
        assert "synthetic" in bundled.preview
        for key in generated.shapes:
            np.testing.assert_allclose(bundled.load(key).values, generated.load(key).values, rtol=1e-5)
