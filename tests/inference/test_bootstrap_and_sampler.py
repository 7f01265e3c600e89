"""The bootstrap and the sampler."""

from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.inference.estimators.effective_levels import compute_effective_levels
from corecalc.inference.fitting.bootstrap import iter_bootstrap, refit_batch
from corecalc.inference.fitting.convergence import diagnose_convergence
from corecalc.inference.fitting.problem import Problem
from corecalc.inference.fitting.run import Run
from corecalc.inference.fitting.surrogate import build_surrogate
from tests.helpers import get_half_width, get_warning_codes, make_mock, make_pipeline, split_matrix

UPSILON = make_mock("upsilon").draw(1)


def assert_methods_agree(pipeline, name="E0", tolerance=0.1):
    sdev = pipeline.fit.value(name)[1]
    assert pipeline.chains.get_result().converged
    for draws in (pipeline.bootstrap.get_result(), pipeline.chains.get_result()):
        assert get_half_width(draws, name) == pytest.approx(sdev, rel=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"svdcut": 0.02},
        {"svdcut": 0.02, "covariance": "sample"},
        {"covariance": "diagonal", "states": 1, "window": (14, 24)},
        {"bin": 2},
    ],
    ids=str,
)
def test_error_methods_agree_for_each_covariance_estimator(options):
    assert_methods_agree(
        open_pipeline(make_mock().draw(1, 50), {"states": 2, "window": (7, 24), "ess": 30_000, **options})
    )


def test_error_methods_agree_with_autocorrelation():
    assert_methods_agree(open_pipeline(make_mock().draw(1, 600, 0.8), {"states": 2, "window": (7, 24)}))


@pytest.mark.slow
@pytest.mark.parametrize("states", range(1, 9))
def test_error_methods_agree_across_priors_and_state_counts(states):
    amplitude = [
        {"a": {"lognormal": "0.3(2)"}},
        {"A": {"normal": "0.1(3)"}},
        {"A": {"lognormal": "0.1(1)"}},
        {"a": {"normal": "0.35(10)"}},
    ][states % 4]
    gaps = {"normal": ["0.2(1)", "0.6(1)"]} if states % 3 == 0 else {"lognormal": ["0.2(1)", "0.6(2)"]}
    period = [48, -48, 0][states % 3]
    options = {
        "states": states,
        "window": (16 if states == 1 else 6, 23),
        "prior": {**amplitude, "dE": gaps},
        "period": period,
    }
    assert_methods_agree(
        open_pipeline(make_mock(period=period).draw(2), {**options, "ess": 1000, "replicas": 1500}), tolerance=0.2
    )


def test_matrix_converges_with_fixed_signs_and_matches_gevp():
    prior = {"a": {"normal": "0(1)"}, "dE": {"lognormal": "0.5(2)"}}
    pipeline = open_pipeline(
        split_matrix(make_mock("matrix").draw(1)),
        {"key": "m", "states": 3, "window": (3, 17), "prior": prior, "ess": 1000},
    )
    assert_methods_agree(pipeline, tolerance=0.15)
    for draws in (pipeline.chains.get_result().draws, pipeline.bootstrap.get_result().draws):
        assert np.all(draws["a_l0"] > 0)
        assert np.mean(draws["a_s1"] < 0) > 0.97
    levels = compute_effective_levels(
        pipeline.setup.space.matrix, pipeline.setup.ensemble, pipeline.setup.space.signals, 1
    )
    assert np.all(np.abs(levels.mean[6] - [0.35, 0.8]) < 3 * levels.sdev[6] + 0.01)


def test_plain_walk_reports_non_convergence():
    options = {"states": 5, "window": (1, 23), "method": "plain", "max_steps": 2_000_000}
    chains = corecalc.sample(UPSILON, **options)
    assert not chains.converged
    assert chains.rhat_max > 1.05
    assert "not-converged" in get_warning_codes(chains)
    assert 2_000_000 <= chains.steps < 2_050_000
    assert corecalc.sample(UPSILON, states=1, window=(14, 23), method="plain").converged


@pytest.mark.slow
def test_intermediate_snapshots_are_unconverged_and_bounded_in_size():
    snapshots = list(
        open_pipeline(UPSILON, {"states": 5, "window": (1, 23), "method": "plain", "max_steps": 12_000_000}).chains
    )
    assert not any(s.converged or s.done for s in snapshots[:-1])
    assert max(s.values.shape[1] for s in snapshots) <= 1024
    assert snapshots[-1].steps_per_draw >= 4 * snapshots[0].steps_per_draw


@pytest.mark.parametrize("max_steps", [1000, 30_000])
def test_too_few_steps_are_not_converged(max_steps):
    assert not corecalc.sample(UPSILON, max_steps=max_steps).converged


@pytest.mark.parametrize("offset", [0, 0.5])
def test_rhat_and_ess_match_arviz(offset):
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((8, 1000))
    for i in range(1, 1000):
        draws[:, i] += 0.8 * draws[:, i - 1]
    draws = np.exp(draws + offset * np.arange(8)[:, None] / 4)
    actual = diagnose_convergence(draws[..., None])
    assert actual.rhat[0] == pytest.approx(array_stats.rhat(draws), abs=1e-4)
    assert actual.ess[0] == pytest.approx(array_stats.ess(draws), rel=0.03)
    assert actual.is_converged(400)[0] == (offset == 0)


def test_dropouts_are_counted_and_excluded_by_default():
    pipeline = make_pipeline(
        UPSILON,
        correlator=[{"window": [6, 23]}],
        model={"states": 3},
        prior={"a": {"normal": "0(1)"}, "dE": {"lognormal": ["0.3(3)", "0.3(3)"]}},
    )
    excluded = pipeline.bootstrap.get_result()
    included = pipeline.with_settings(pipeline.settings.edit("bootstrap", dropouts=True)).bootstrap.get_result()
    assert excluded.dropped == len(excluded.dropouts) + excluded.failed > included.dropped
    assert len(excluded.values) + excluded.dropped == excluded.replicas == 4000
    mean, sdev = pipeline.fit.value("a0")
    assert np.abs(excluded.dropouts[:, 0]).max() < mean - 15 * sdev < np.abs(excluded.values[:, 0]).min()
    assert included.value("a0")[1] > excluded.value("a0")[1]
    assert "dropouts" in get_warning_codes(excluded)


@pytest.mark.parametrize("seed", [2, 3])
def test_split_ground_state_does_not_inflate_bootstrap_error(seed):
    samples = make_mock().draw(seed, 200)
    result = corecalc.bootstrap(samples, replicas=2000)
    assert len(result.dropouts) > 0
    assert result.value("E0")[1] == pytest.approx(corecalc.fit(samples).value("E0")[1], rel=0.15)
    assert "dropouts" not in get_warning_codes(result)


def test_failed_replicas_are_counted_and_reported(monkeypatch):
    fit, minimise = corecalc.fit(UPSILON, states=5, window=(1, 23)), Problem.minimise_chi2
    monkeypatch.setattr(Problem, "minimise_chi2", lambda *args, **options: minimise(*args, **options, max_steps=30))
    result = Run(lambda: iter_bootstrap(fit)).get_result()
    assert 0 < result.failed <= result.dropped < 4000
    assert "failed-replicas" in get_warning_codes(result)


def test_recomputed_covariance_matches_fit_error():
    fit = corecalc.fit(UPSILON, states=2, window=(6, 23), replicas=500)
    recomputing = replace(fit, analysis=fit.analysis.edit("bootstrap", covariance="recomputed"))
    result = Run(lambda: iter_bootstrap(recomputing)).get_result()
    assert get_half_width(result, "E0") == pytest.approx(fit.value("E0")[1], rel=0.2)


def test_draws_depend_only_on_seed():
    first, repeated, other = (corecalc.bootstrap(UPSILON, replicas=600, seed=seed).draws["E0"] for seed in (1, 1, 2))
    assert first.tobytes() == repeated.tobytes()  # drop-outs are NaN
    assert first.tobytes() != other.tobytes()


def test_run_resumes_and_restarts_after_exception():
    attempts = []

    def iter_snapshots():
        attempts.append(1)
        yield "first"
        if len(attempts) == 1:
            raise RuntimeError
        yield "last"

    run = Run(iter_snapshots)
    assert next(iter(run)) == "first"
    with pytest.raises(RuntimeError):
        run.get_result()
    assert list(run) == ["first", "last"]
    assert list(run) == ["last"]
    assert len(attempts) == 2


def test_surrogate_starts_reach_same_minima():
    fit = open_pipeline(make_mock(times=128, period=128).draw(0, 600), {"states": 3, "window": (2, 64)}).fit
    surrogate = build_surrogate(fit.problem, refit_batch(fit, None, (0, 250)).x, 0.003)
    assert len(surrogate.problem.points) < len(fit.problem.points) / 3
    expected, actual = (refit_batch(fit, start, (1, 100)).x for start in (None, surrogate))
    assert np.max(np.abs(expected - actual) / fit.x_sdev) < 0.05
