import numpy as np
from numba import njit

from corecalc.inference.kernels.algebra import exp, log
from corecalc.inference.kernels.lanes import get_lane, splat


@njit
def compute_exp_and_log(xs):
    results = np.empty((len(xs), 2))
    for i, x in enumerate(xs):
        results[i, 0], results[i, 1] = get_lane(exp(splat(x)), 3), get_lane(log(splat(x)), 5)
    return results


def test_exp_and_log_are_exact_to_rounding():
    x = np.concatenate([np.linspace(-690, 690, 2001), np.geomspace(1e-290, 1e2, 2001)])
    actual = compute_exp_and_log(x)
    np.testing.assert_allclose(actual[:, 0], np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(actual[x > 0, 1], np.log(x[x > 0]), rtol=1e-15, atol=1e-15)


def test_log_is_nan_outside_domain_and_exp_propagates_nan():
    actual = compute_exp_and_log(np.array([0.0, -1.0, np.inf, np.nan]))
    assert np.isnan(actual[:, 1]).all()
    assert np.isnan(actual[3, 0])
