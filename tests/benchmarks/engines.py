"""The engines compared with peer packages in one run. Requires CORECALC_SHARED and the `bench` extra."""

from collections import deque
from dataclasses import replace

import numpy as np

from corecalc.analysis.opening import open_pipeline
from corecalc.inference.averaging.scan import run_scan
from corecalc.inference.fitting import bootstrap, sampler
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.inference.resampling import draw_mean_deviations, draw_svd_noise
from corecalc.runtime.threads import limit_blas_threads
from tests.benchmarks import peers
from tests.benchmarks.timing import SHARED_DIR, measure_best_time, start_table
from tests.mocks import make_random_mock
from tests.references import load_reference


def get_last_snapshot(snapshots):
    return deque(snapshots, 1)[0]


def open_reference(name):
    return load_reference(SHARED_DIR, name)[0]


def iter_extra_problems():
    """Yield (name, pipeline) for data, sizes and priors that differ from the references."""
    wide = {"a": {"normal": "0(0.5)"}, "dE": {"lognormal": ["0.14(5)", "0.7(5)"]}}
    yield (
        "pion, 1,000 samples, normal priors",
        open_pipeline(SHARED_DIR / "data/callat_a12m220XL_test.h5", {"states": 3, "window": (3, 32), "prior": wide}),
    )
    yield (
        "sinh mock, 7 states",
        open_pipeline(with_period(make_random_mock(11), -1).draw(0, 300), {"states": 7, "window": (1, 15)}),
    )
    yield (
        "96-time mock, 4 states",
        open_pipeline(with_period(make_random_mock(12), 0, 96).draw(0, 2000), {"states": 4, "window": (2, 80)}),
    )


def with_period(mock, sign, times=32):
    return replace(mock, times=times, period=sign * times, growth=0.01)


def time_peer_refit(fit, count, use_corrfitter=False):
    """Return the peer's seconds per refit of `fit`, and the fractions of replicas with equal and no higher χ²."""
    problem, parameters, rng = fit.problem, fit.problem.parameters, np.random.default_rng(0)
    noise = draw_mean_deviations(problem.points, 1, 0, count) + draw_svd_noise(problem.points.covariance, rng, count)
    data = problem.points.mean + np.sqrt(fit.factor) * noise
    centres = parameters.centre + parameters.width * rng.standard_normal((count, len(parameters)))
    seconds, peer_chi2 = measure_best_time(lambda: peers.refit_replicas(fit, data, centres, use_corrfitter), 1)
    start = np.tile(fit.x, (count, 1))
    chi2 = problem.minimise_chi2(
        start, data=data, centre=centres, factor=fit.factor, tolerance=bootstrap.CHI2_TOLERANCE
    ).chi2
    return seconds / count, np.mean(np.abs(chi2 - peer_chi2) < 0.01), np.mean(chi2 < peer_chi2 + 0.01)


def main():
    print_row = start_table(
        "Bootstrap", "Problem", "Refits a second", "Peer", "Peer's", "Ratio", "Same minimum", "No higher"
    )
    problems = [(name, open_reference(name), False, 300) for name in ("upsilon-5", "upsilon-6")]
    problems += [(name, pipeline, False, 100) for name, pipeline in iter_extra_problems()]
    problems += [
        ("ds-oscillating", open_reference("ds-oscillating"), True, 60),
        ("etab-matrix", open_reference("etab-matrix"), True, 20),
    ]
    refit = {}
    for name, pipeline, use_corrfitter, count in problems:
        refit[name], same, no_higher = time_peer_refit(pipeline.fit, count, use_corrfitter)
        seconds, result = measure_best_time(
            lambda pipeline=pipeline: get_last_snapshot(bootstrap.iter_bootstrap(pipeline.fit))
        )
        rate, peer = result.replicas / seconds, "corrfitter" if use_corrfitter else "lsqfit"
        print_row(
            name,
            f"{rate:,.0f}",
            peer,
            f"{1 / refit[name]:.0f}",
            f"{rate * refit[name]:,.0f}×",
            f"{same:.0%}",
            f"{no_higher:.0%}",
        )

    print_row = start_table(
        "Metropolis to 4,000 effective draws", "Problem", "Seconds", "Steps", "R-hat", "In the peer's refits"
    )
    matrix = open_reference("etab-matrix")
    pair = tuple(c for c in matrix.settings.correlator if {c.source, c.sink} <= {"l", "g"})
    small = matrix.with_settings(matrix.settings.edit(correlator=pair).edit("model", states=4))
    for name, pipeline in [
        *((name, pipeline) for name, pipeline, *_ in problems),
        ("2 × 2 of etab-matrix, 4 states", small),
    ]:
        seconds, chains = measure_best_time(
            lambda pipeline=pipeline: get_last_snapshot(sampler.iter_chains(pipeline.fit)), 1 if "matrix" in name else 3
        )
        state = f"{chains.rhat_max:.3f}" + ("" if chains.converged else ", not converged")
        print_row(
            name, f"{seconds:.2f}", f"{chains.steps:,}", state, f"{seconds / refit[name]:.0f}" if name in refit else ""
        )

    print_row = start_table(
        "Effective draws a second, in the worst parameter",
        "Problem",
        "corecalc",
        "emcee",
        "emcee's R-hat",
    )
    for name in ("upsilon-4", "upsilon-5", "upsilon-6"):
        fit = load_reference(SHARED_DIR, name, ess=20_000)[0].fit
        seconds, chains = measure_best_time(lambda fit=fit: get_last_snapshot(sampler.iter_chains(fit)))
        emcee_seconds, convergence = measure_best_time(lambda fit=fit: peers.sample_with_emcee(fit, 20_000), 1)
        print_row(
            name,
            f"{chains.ess_min / seconds:,.0f}",
            f"{convergence.ess.min() / emcee_seconds:.0f}",
            f"{convergence.rhat.max():.2f}",
        )

    print_row = start_table(
        "Scan over tmin and 1 to 4 states", "Data", "Models", "Milliseconds", "lsqfit's", "Ratio", "Minimum no higher"
    )
    options = {"covariance": "sample", "bin": 1}
    scans = [
        ("etas.data", SHARED_DIR / "data/etas.data"),
        ("pion, 1,000 samples", SHARED_DIR / "data/callat_a12m220XL_test.h5"),
    ]
    scans += [
        ("sinh mock", with_period(make_random_mock(11), -1).draw(0, 300)),
        ("96-time mock", with_period(make_random_mock(12), 1, 96).draw(0, 2000)),
    ]
    for name, source in scans:
        space = open_pipeline(source, options).setup.space
        seconds, scan = measure_best_time(lambda s=space: run_scan(s, s.models, s.windows, 3, DerivedFormulas(), 1), 20)
        peer_seconds, chi2 = measure_best_time(lambda scan=scan: peers.scan_with_lsqfit(scan), 2)
        lower = np.mean(scan.get_field("chi2") < chi2 * (1 + 1e-5) + 0.01)
        print_row(
            name,
            len(chi2),
            f"{1e3 * seconds:.1f}",
            f"{1e3 * peer_seconds:,.0f}",
            f"{peer_seconds / seconds:.0f}×",
            f"{lower:.0%}",
        )


if __name__ == "__main__":
    with limit_blas_threads():
        main()
