"""Coverage of the default errors. The seeds are fixed, and differ from those used to tune the rules."""

import multiprocessing
import os
import sys

import numpy as np

import corecalc
from corecalc.analysis.checks.production.lanczos_agreement import check_lanczos_agreement
from corecalc.analysis.opening import open_pipeline
from tests.benchmarks.timing import start_table
from tests.mocks import (
    MOCKS,
    NONIDEAL_GENERATORS,
    THREE_POINT_MOCKS,
    CalibrationCase,
    ContinuumCase,
    NonidealCase,
    ThreePointCase,
    compute_coverage,
    compute_level_deviations,
    make_random_mock,
)

MOCKS_PER_CASE = int(os.environ.get("MOCKS_PER_CASE", 400))
FIRST_SEED = 50_000_000
ENSEMBLES = [(15, 0.0), (30, 0.0), (100, 0.0), (1000, 0.0), (2000, 0.8)]
SPECTRA = [(name, "E0") for name in ("pion", "nucleon", "upsilon", "toy", "fine", "staggered", "matrix")] + [
    ("matrix", "E1")
]
# By method: the spectra, the ensembles, and a divisor of MOCKS_PER_CASE for slow methods.
STUDIES = {
    "average": ([*SPECTRA, ("fresh", "E0")], ENSEMBLES, 1),
    "fit": (SPECTRA, ENSEMBLES, 2),
    "bootstrap": ([("pion", "E0"), ("toy", "E0")], ENSEMBLES[::2], 2),
    "sample": ([("pion", "E0"), ("toy", "E0"), ("matrix", "E0")], ENSEMBLES[::2], 4),
    "lanczos": ([*SPECTRA[:-1], ("fresh", "E0")], ENSEMBLES[1::2] + ENSEMBLES[-1:], 8),
}
CASE_GROUPS = {
    "untidy": (NONIDEAL_GENERATORS, NonidealCase, "", 1),
    "three-point": (THREE_POINT_MOCKS, ThreePointCase, "V₀₀: ", 4),
    "formulas": (["Continuum limit"], ContinuumCase, "", 2),
}
LEVEL_RANGES = {
    "E0": (0, 1e-9),
    "the rest of the lowest third": (1e-9, 1 / 3),
    "the middle third": (1 / 3, 2 / 3),
    "the highest third": (2 / 3, 1),
}
COLUMNS = "Data", "Mocks", "Within 1σ", "Within 1.96σ", "Worst case at 1.96σ", "Spread of pulls", "Not quoted"


def format_coverage(cases):
    """Return the table cells for `cases`, which maps each name to rows of (deviation, sdev)."""
    results = np.concatenate(list(cases.values()))
    pulls = (results[:, 0] / results[:, 1])[np.isfinite(results[:, 0])]
    worst = min(cases, key=lambda name: compute_coverage(cases[name])[1])
    return (
        f"{len(results):,}",
        *(f"{fraction:.0%}" for fraction in compute_coverage(results)),
        f"{compute_coverage(cases[worst])[1]:.0%} ({worst})" if len(cases) > 1 else "",
        f"{pulls.std():.2f}",
        len(results) - len(pulls),
    )


def get_seeds(case_index, divisor):
    return range(FIRST_SEED + 1000 * case_index, FIRST_SEED + 1000 * case_index + MOCKS_PER_CASE // divisor)


def calibrate_method(processes, print_row, method):
    (spectra, ensembles, divisor), all_cases = STUDIES[method], {}
    for m, (mock, name) in enumerate(spectra):
        title = ("Fresh spectra" if mock == "fresh" else MOCKS[mock].title) + (f", {name}" if name != "E0" else "")
        cases = {
            "autocorrelated" if lag1 else f"{count:,} samples": np.array(
                processes.map(CalibrationCase(mock, count, lag1, method, name).run_mock, get_seeds(10 * m + e, divisor))
            )
            for e, (count, lag1) in enumerate(ensembles)
        }
        all_cases |= {f"{title}, {case}": results for case, results in cases.items()}
        if method == "average":
            print_row(title, *format_coverage(cases))
    print_row(
        f"**All of these by `{method}`**" if method == "average" else f"By `{method}`", *format_coverage(all_cases)
    )


def calibrate_case_group(processes, print_row, titles, case, prefix, divisor):
    for n, title in enumerate(titles):
        print_row(
            prefix + title,
            *format_coverage({title: np.array(processes.map(case(title).run_mock, get_seeds(100 + n, divisor)))}),
        )


def calibrate_levels(processes, print_row):
    results = np.concatenate(processes.map(compute_level_deviations, get_seeds(200, 2), 1))
    for title, (low, high) in LEVEL_RANGES.items():
        print_row(
            f"Large matrices: {title}",
            *format_coverage({title: results[(results[:, 0] >= low) & (results[:, 0] < high), 1:]}),
        )


def is_resampling_undetected(seed):
    """Return whether undeclared jackknife or bootstrap rows drawn with `seed` are averaged without an error."""
    rng, count = np.random.default_rng(seed), (15, 30, 100, 400)[seed % 4]
    raw = make_random_mock(seed).draw(seed, count)
    draws = raw[rng.integers(count, size=(rng.choice([100, 200, 500, 1000]), count))]
    try:
        return bool(corecalc.average((raw.sum(axis=0) - raw) / (count - 1) if seed % 8 < 4 else draws.mean(axis=1)))
    except corecalc.InputError:
        return False


def list_failed_checks(seed):
    name = ("pion", "nucleon", "upsilon", "toy", "fine")[seed % 5]
    return [check.name for check in corecalc.check(MOCKS[name].draw(seed)).checks if check.status == "fail"]


def compare_with_lanczos(seed):
    """Return the Lanczos check's value for the valid mock `seed`, whether it failed, and whether Lanczos converged."""
    name = ("pion", "nucleon", "upsilon", "toy", "fine", "staggered", "fresh")[seed % 7]
    pipeline = open_pipeline((make_random_mock(seed) if name == "fresh" else MOCKS[name]).draw(seed), {})
    try:
        check = check_lanczos_agreement(pipeline.fit, lambda: pipeline.lanczos)
        return check.value, check.status == "fail", pipeline.lanczos.converged
    except corecalc.InputError:
        return np.nan, False, False


if __name__ == "__main__":
    os.environ |= {"CORECALC_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    print_row = start_table("Calibration", *COLUMNS)
    with multiprocessing.get_context("spawn").Pool() as pool:
        for part in sys.argv[1:] or [*STUDIES, *CASE_GROUPS, "levels", "escapes", "checks", "lanczos-check"]:
            if part == "checks":
                failed_checks = [
                    names for names in pool.map(list_failed_checks, range(FIRST_SEED, FIRST_SEED + 200)) if names
                ]
                print(f"\nOf 200 healthy mocks, {len(failed_checks)} fail a check: {failed_checks}")
            elif part == "lanczos-check":
                pulls, failed, converged = np.array(
                    pool.map(compare_with_lanczos, range(FIRST_SEED, FIRST_SEED + 200))
                ).T
                print(
                    f"\nOf 200 healthy mocks, {failed.sum():.0f} fail the Lanczos check and {sum(1 - converged):.0f} "
                    f"have not converged. The largest difference is {np.nanmax(pulls):.1f}σ."
                )
            elif part == "escapes":
                undetected = sum(pool.map(is_resampling_undetected, range(FIRST_SEED, FIRST_SEED + 2 * MOCKS_PER_CASE)))
                print(f"\nOf {2 * MOCKS_PER_CASE} undeclared jackknife or bootstrap sets, {undetected} get an average.")
            elif part == "levels":
                calibrate_levels(pool, print_row)
            elif part in CASE_GROUPS:
                calibrate_case_group(pool, print_row, *CASE_GROUPS[part])
            else:
                calibrate_method(pool, print_row, part)
