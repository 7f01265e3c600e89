import numpy as np
import pytest
from scipy.optimize import least_squares

from tests.helpers import make_mock, make_pipeline


@pytest.fixture(scope="module")
def fit():
    return make_pipeline(make_mock("upsilon").draw(1), correlator=[{"window": [1, 23]}], model={"states": 3}).fit


def test_minimum_matches_scipy(fit):
    problem, parameters = fit.problem, fit.problem.parameters

    def compute_residual(x):
        data = problem.points.covariance.whitening_matrix @ (problem.evaluate_model(x)[0][0] - problem.points.mean)
        return np.concatenate([data, (x - parameters.centre) / parameters.width])

    expected = least_squares(compute_residual, fit.x + 0.01, xtol=1e-14, ftol=1e-14)
    actual = problem.minimise_chi2(parameters.centre)
    assert actual.converged[0]
    assert actual.chi2[0] == pytest.approx(2 * expected.cost, abs=1e-5)
    assert np.all(np.abs(actual.x[0] - expected.x) < 0.01 * fit.x_sdev)


def test_minimum_is_independent_of_other_queued_fits(fit):
    rng = np.random.default_rng(0)
    starts, counts = fit.x + 0.2 * rng.standard_normal((300, 6)), rng.integers(10, 24, 300)
    batch = fit.problem.minimise_chi2(starts, counts=counts)
    for i in (0, 17, 299):
        assert np.array_equal(fit.problem.minimise_chi2(starts[i], counts=counts[i]).x[0], batch.x[i])


def test_point_count_limit_matches_fit_with_larger_tmin(fit):
    settings = fit.analysis.edit("correlator", window=(6, 23)).to_dict()
    expected = make_pipeline(make_mock("upsilon").draw(1), **settings).fit
    assert fit.problem.minimise_chi2(expected.x, counts=18).chi2[0] == pytest.approx(expected.chi2, abs=1e-5)


def test_nan_start_or_step_limit_is_not_converged(fit):
    assert not fit.problem.minimise_chi2(np.full(6, np.nan)).converged[0]
    assert not fit.problem.minimise_chi2(fit.x + 1, max_steps=2).converged[0]
