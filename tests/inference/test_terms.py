import numpy as np
import pytest

import corecalc
from tests.helpers import make_mock, make_pipeline, split_matrix


def compute_decay(energy, t, period):
    return np.exp(-energy * t) + np.sign(period) * np.exp(-energy * (abs(period) - t)) * bool(period)


@pytest.mark.parametrize("period", [0, 48, -48])
@pytest.mark.parametrize("linear", [False, True])
def test_two_point_model_matches_analytic_formula(period, linear):
    prior = (
        {"A": {"normal": "0(1)"}, "Ao": {"normal": "0(1)"}}
        if linear
        else {"a": {"normal": "0(1)"}, "ao": {"lognormal": "0.1(1)"}}
    )
    model = {"states": 2, "oscillating": 2, "constant": period >= 0}
    samples = make_mock("staggered", period=period).draw(0)
    fit = make_pipeline(samples, correlator=[{"period": period, "window": [2, 20]}], model=model, prior=prior).fit
    p, t = dict(zip(fit.names, fit.estimate.mean)), fit.problem.points.time
    expected = p.get("const", 0)
    for n in range(2):
        non_oscillating, staggered = (p[f"A{o}{n}"] if linear else p[f"a{o}{n}"] ** 2 for o in ("", "o"))
        decay, staggered_decay = (compute_decay(p[f"E{o}{n}"], t, period) for o in ("", "o"))
        expected += non_oscillating * decay - (-1) ** t * staggered * staggered_decay
    np.testing.assert_allclose(fit.problem.evaluate_model(fit.x)[0][0], expected, rtol=1e-11)


def test_matrix_jacobian_matches_finite_differences():
    fit = corecalc.fit(split_matrix(make_mock("matrix").draw(0)), key="m", states=3, window=(1, 10))
    steps = 1e-6 * np.eye(len(fit.x))
    difference = (fit.problem.evaluate_model(fit.x + steps)[0] - fit.problem.evaluate_model(fit.x - steps)[0]) / 2e-6
    np.testing.assert_allclose(fit.problem.evaluate_model(fit.x)[1][0], difference, rtol=1e-6, atol=1e-9)


def test_polynomial_matches_linear_least_squares():
    rng, x = np.random.default_rng(0), np.array([0.5, 3.0, 1.5, 2.0, 4.5, 6.0, 7.5])
    samples = 1 - 0.3 * x + rng.standard_normal((80, 7))
    fit = make_pipeline(
        samples,
        polynomial={"x": x.tolist(), "scale": 2, "degree": 2},
        data={"covariance": "sample", "bin": 1},
        prior={"c": {"normal": "0(5)"}},
    ).fit
    design, inverse = np.vander(x / 2, 3, increasing=True), np.linalg.inv(np.cov(samples.T, ddof=0) / 80)
    covariance = np.linalg.inv(design.T @ inverse @ design + np.eye(3) / 25)
    np.testing.assert_allclose(fit.estimate.covariance, covariance, rtol=1e-8)
    np.testing.assert_allclose(fit.estimate.mean, covariance @ design.T @ inverse @ samples.mean(0), atol=1e-4)
