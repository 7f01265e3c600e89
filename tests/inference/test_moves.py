"""Each move against exact moments. A missing Jacobian or proposal correction shifts them by many standard errors."""

import numpy as np
import pytest

import corecalc
from corecalc.inference.fitting.convergence import compute_binned_error
from corecalc.inference.fitting.sampler import Sampler
from corecalc.inference.kernels.moves import AMPLITUDES, ENERGY, GAPS, GEODESIC, MIX, MOVE_NAMES, REDRAW, RELOCATE, WALK
from corecalc.synthetic import CHARGE_MOCK, ThreePointMock
from tests.helpers import make_mock, make_pipeline, split_matrix

SCHEDULES = {
    "gaps": {GAPS: 6, AMPLITUDES: 3},
    "one energy": {ENERGY: 8, AMPLITUDES: 3},
    "relocate": {RELOCATE: 10, AMPLITUDES: 3},
    "geodesic": {GEODESIC: 4},
    "redraw and walk": {REDRAW: 8, WALK: 8},
}
PRIORS = {
    "log-normal a": {"a": {"lognormal": "0.5(1)"}, "dE": {"lognormal": "0.4(2)"}},
    "normal a": {"a": {"normal": "0.6(1)"}, "dE": {"lognormal": "0.4(2)"}},
    "normal A": {"A": {"normal": "0.3(2)"}, "dE": {"normal": "0.45(8)"}},
    "log-normal A": {"A": {"lognormal": "0.3(1)"}, "dE": {"lognormal": "0.4(2)"}},
}


def build_noisy_fit(states, prior, noise, period=0):
    truth = make_mock(
        energies=(0.4, 0.9)[:states],
        amplitudes=(0.55, 0.5)[:states],
        times=12,
        period=period,
        noise=noise,
        correlation=0.3,
    )
    data = {"covariance": "sample", "bin": 1}
    correlator = {"window": [1, 5], "period": period, "sign": 1}
    return make_pipeline(
        truth.draw(3, 100), data=data, correlator=[correlator], model={"states": states, "oscillating": 0}, prior=prior
    ).fit


def build_move_counts(schedule):
    return np.array([schedule.get(move, 0) for move in range(len(MOVE_NAMES))])


def draw_samples(fit, schedule, perturb=None):
    sampler = Sampler(fit)
    # An isolated move must reach the tails without the other moves, so its proposals are widened.
    prior, proposals = sampler.tuning.reference_prior, sampler.tuning.energy_proposals
    sampler.tuning = sampler.tuning._replace(
        move_counts=build_move_counts(schedule),
        reference_prior=prior._replace(precision=prior.precision / 25),
        energy_proposals=proposals._replace(
            width=1.3 * proposals.width,
            floor=proposals.floor - 4 * proposals.max_step,
            centre=np.log(np.exp(proposals.centre) + 4 * proposals.max_step),
        ),
    )
    if perturb:
        sampler.posterior = perturb(sampler.posterior)
    sampler.run_sweeps(200, 1)
    return sampler.run_sweeps(1600, 1)


def integrate_moments(fit, grid_size):
    """Return the mean and variance of x, by quadrature with `grid_size` points per parameter."""
    parameters, problem = fit.problem.parameters, fit.problem
    extent = np.minimum(9 * fit.x_sdev, 5 * parameters.width)
    axes = np.linspace(fit.x - extent, fit.x + extent, grid_size).T
    x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    residual = (problem.evaluate_model(x)[0] - problem.points.mean) @ problem.points.covariance.whitening_matrix.T
    chi2 = np.sum(residual**2, axis=1) + np.sum(((x - parameters.centre) / parameters.width) ** 2, axis=1)
    weight = np.exp((chi2.min() - chi2) / 2)
    mean = weight @ x / weight.sum()
    return mean, weight @ (x - mean) ** 2 / weight.sum()


def compute_max_pull(x, mean, variance):
    """Return the largest deviation of the first two moments of `x` from `mean` and `variance`, in standard errors."""
    moments = np.concatenate([(x - mean) / np.sqrt(variance), (x - mean) ** 2 / variance - 1], axis=-1)
    errors = np.array([compute_binned_error(moment, x.shape[1] // 2) for moment in np.moveaxis(moments, -1, 0)])
    assert errors.max() < 0.06, "the chains are too short to detect a bias"
    return np.max(np.abs(moments.mean(axis=(0, 1))) / errors)


@pytest.mark.slow
@pytest.mark.parametrize("schedule_name", SCHEDULES)
@pytest.mark.parametrize(
    ("prior", "period"), [("log-normal a", 0), ("normal a", 12), ("normal A", -12), ("log-normal A", 0)]
)
def test_one_state_moments_match_quadrature(schedule_name, prior, period):
    fit = build_noisy_fit(1, PRIORS[prior], 3.0, period)
    assert compute_max_pull(draw_samples(fit, SCHEDULES[schedule_name]), *integrate_moments(fit, 300)) < 4


@pytest.fixture(scope="module", params=["log-normal a", "normal A"])
def two_states(request):
    fit = build_noisy_fit(2, PRIORS[request.param], 1.5)
    return fit, integrate_moments(fit, 38)


@pytest.mark.slow
@pytest.mark.parametrize("schedule_name", SCHEDULES)
def test_two_state_moments_match_quadrature(two_states, schedule_name):
    fit, expected = two_states
    assert compute_max_pull(draw_samples(fit, SCHEDULES[schedule_name]), *expected) < 4


@pytest.mark.slow
@pytest.mark.parametrize("schedule_name", SCHEDULES)
@pytest.mark.parametrize("prior", PRIORS)
def test_prior_is_recovered_from_uninformative_data(schedule_name, prior):
    fit = build_noisy_fit(3, PRIORS[prior], 1e7)
    parameters = fit.problem.parameters
    assert compute_max_pull(draw_samples(fit, SCHEDULES[schedule_name]), parameters.centre, parameters.width**2) < 4


@pytest.mark.parametrize(
    ("keys", "schedule_name"), [("ll ls", "gaps"), ("ll ls", "relocate"), ("ll ls ss", "geodesic")]
)
def test_prior_is_recovered_with_shared_amplitudes(keys, schedule_name):
    correlators = [
        {"key": f"m.{key}", "source": key[0], "sink": key[1], "window": [1, 6], "period": 0} for key in keys.split()
    ]
    prior = {"a_l": {"lognormal": "0.5(1)"}, "a_s": {"normal": "0.2(3)"}, "dE": {"lognormal": "0.4(2)"}}
    samples = split_matrix(make_mock("matrix", noise=1e7).draw(0))
    fit = make_pipeline(samples, correlator=correlators, model={"states": 2, "oscillating": 0}, prior=prior).fit
    parameters = fit.problem.parameters
    assert compute_max_pull(draw_samples(fit, SCHEDULES[schedule_name]), parameters.centre, parameters.width**2) < 4


@pytest.mark.slow
def test_geodesic_moves_preserve_width_of_curved_posterior():
    """The constraint solver often fails here. An irreversible failure criterion widens E0 by a few percent."""
    fit = corecalc.fit(make_mock().draw(1, 50), states=2, window=(7, 24), svdcut=0.02)
    widths = []
    for schedule in ({GEODESIC: 8}, {GAPS: 12, ENERGY: 7, RELOCATE: 9, AMPLITUDES: 6}):
        sampler = Sampler(fit)
        sampler.adapt_proposals(sampler.run_sweeps(60, 1))
        sampler.tuning = sampler.tuning._replace(move_counts=build_move_counts(schedule))
        widths.append(np.diff(np.quantile(sampler.run_sweeps(5000, 1)[..., 2], [0.16, 0.84])))
    assert widths[0] == pytest.approx(widths[1], rel=0.015)


def test_perturbed_posterior_is_detected(two_states):
    fit, expected = two_states

    def shift_prior(posterior):
        return posterior._replace(centre=posterior.centre + 0.2 * fit.problem.parameters.width)

    assert compute_max_pull(draw_samples(fit, SCHEDULES["geodesic"], shift_prior), *expected) > 8


@pytest.mark.parametrize("schedule_name", ["geodesic", "redraw and walk"])
def test_matrix_element_moments_match_quadrature(schedule_name):
    two_point = make_mock(energies=(0.4,), amplitudes=(0.55,), times=12, period=0, noise=0.8, correlation=0.3)
    data = ThreePointMock(initial=two_point, elements=((1.2,),), separations=(4, 6), noise=1.0, growth=0.1).draw(3, 100)
    options = {"window": (1, 5), "margin": 1, "states": 1, "oscillating": 0, "constant": False, "bin": 1}
    fit = corecalc.fit(data, three_point=["3ptT4", "3ptT6"], covariance="sample", **options)
    mean, variance = integrate_moments(fit, 70)
    assert compute_max_pull(draw_samples(fit, SCHEDULES[schedule_name]), mean, variance) < 4


def test_biased_surrogate_preserves_posterior(two_states):
    fit, expected = two_states
    sampler = Sampler(fit)
    shifted = sampler.posterior._replace(centre=sampler.posterior.centre + 0.3 * fit.problem.parameters.width)
    sampler.tuning = sampler.tuning._replace(
        move_counts=build_move_counts(SCHEDULES["geodesic"]), surrogates=(shifted, shifted)
    )
    assert compute_max_pull(sampler.run_sweeps(1800, 1)[:, 200:], *expected) < 4


@pytest.mark.parametrize("schedule", [{GEODESIC: 6}, {MIX: 12, REDRAW: 4}], ids=["through zero", "mix states"])
def test_prior_is_recovered_by_matrix_moves(schedule):
    wide = {"normal": "0(0.4)"}
    prior = {"a_l": [{"lognormal": "0.3(2)"}, wide], "a_s": [wide, {"lognormal": "0.3(2)"}]}
    options = {"key": "m", "window": (1, 6), "period": 0, "states": 3, "oscillating": 0, "constant": False}
    samples = split_matrix(make_mock("matrix", noise=1e7).draw(0))
    fit = corecalc.fit(samples, prior=prior | {"dE": {"lognormal": "0.4(2)"}}, **options)
    assert Sampler(fit).tuning.relaxed_fraction > 0
    parameters = fit.problem.parameters
    assert compute_max_pull(draw_samples(fit, schedule), parameters.centre, parameters.width**2) < 4


@pytest.mark.parametrize("model_type", ["two-point", "three-point"])
def test_short_geodesic_steps_are_accepted(model_type):
    """With the exact force, a step's energy error is third order in its size. A wrong term makes it first order."""
    if model_type == "two-point":
        fit = build_noisy_fit(3, PRIORS["log-normal a"], 0.05)
    else:
        fit = corecalc.fit(
            CHARGE_MOCK.draw(0), three_point=[key for key in CHARGE_MOCK.draw(0) if key[0] == "3"], states=2
        )
    sampler = Sampler(fit)
    sampler.tuning = sampler.tuning._replace(
        move_counts=build_move_counts({GEODESIC: 8}), geodesic_steps=np.full(2, 0.03)
    )
    sampler.run_sweeps(40, 1)
    proposed, accepted = sampler.tally[GEODESIC]
    assert accepted / proposed > 0.999
