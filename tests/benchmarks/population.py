"""Calibrate every default result on the populations of CORECALC_SHARED.

python -m tests.benchmarks.population [CASE ...] prints, for each quantity, the fractions of ensembles whose truth lies
within 1 and 1.96 sdev and beyond 3 sdev. For draws, the intervals are their central 68%, 95% and 99.73%.
"""

import multiprocessing
import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import corecalc
from corecalc.analysis.opening import open_pipeline
from tests import mocks

sys.path.append(str(Path(os.environ["CORECALC_SHARED"]) / "population"))
import population

FIRST_SEED = int(os.environ.get("FIRST_SEED", 1000))  # the defaults were chosen on seeds below 1000
COUNT_SCALE = float(os.environ.get("COUNT_SCALE", 1))


def draw_two_point(seed, thermal=None):
    samples, truth, _ = population.draw_ensemble(seed, thermal)
    return samples, {}, truth


def draw_three_point(seed):
    samples, element = population.draw_three_point(seed)
    return samples, {"three_point": [key for key in samples if key != "2pt"]}, {"V_00": element}


def draw_matrix(seed):
    samples, energies = population.draw_matrix(seed, 2 + seed % 2)
    return samples, {"key": "m"}, {"E0": energies[0], "E1": energies[1]}


CASES = {  # generator, methods and ensemble count
    "two-point": (draw_two_point, ("average", "fit"), 1000),
    "draws": (draw_two_point, ("bootstrap", "chains"), 200),
    "constant": (partial(draw_two_point, thermal="constant"), ("average",), 300),
    "decaying": (partial(draw_two_point, thermal="decaying"), ("average",), 300),
    "staggered": (mocks.draw_random_staggered, ("average", "fit"), 150),
    "smeared-point": (mocks.draw_random_smeared_point, ("average", "fit"), 150),
    "matrix": (draw_matrix, ("average", "fit"), 100),
    "three-point": (draw_three_point, ("average", "fit"), 100),
}


def compute_pulls(case, seed):
    """Return, by method and quantity, the pull in one ensemble. It is empty after a refusal."""
    draw_ensemble, methods, _ = CASES[case]
    samples, options, truth = draw_ensemble(seed)
    pulls = {}
    try:
        pipeline = open_pipeline(samples, {**options, "replicas": 1000, "ess": 400})
        for method in methods:
            result = getattr(pipeline, method)
            result = result.get_result() if hasattr(result, "get_result") else result
            for name in truth.keys() & set(result.names):
                mean, sdev = result.value(name)
                pull = (mean - truth[name]) / sdev
                if hasattr(result, "draws"):
                    draws = result.draws[name][np.isfinite(result.draws[name])]
                    pull = ndtri(np.clip(np.mean(draws > truth[name]), 1e-4, 1 - 1e-4))
                pulls[method, name] = pull
                if name not in result.spare and name[-1] != "0":
                    pulls[method, f"{name}, where resolved"] = pull
    except corecalc.InputError:
        return {}
    return pulls


def main():
    os.environ["CORECALC_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print("| Population | Method | Quantity | Count | Within 1σ | Within 1.96σ | Beyond 3σ | Refused |")
    with multiprocessing.get_context("spawn").Pool() as pool:
        for case in sys.argv[1:] or CASES:
            seeds = range(FIRST_SEED, FIRST_SEED + round(COUNT_SCALE * CASES[case][2]))
            ensembles, by_quantity = pool.map(partial(compute_pulls, case), seeds, chunksize=5), defaultdict(list)
            for key, pull in (item for pulls in ensembles for item in pulls.items()):
                by_quantity[key].append(abs(pull))
            for (method, name), pulls in sorted(by_quantity.items()):
                fractions = [np.mean(np.array(pulls) < limit) for limit in (1, 1.96, 3)]
                coverage = f"{fractions[0]:.0%} | {fractions[1]:.0%} | {1 - fractions[2]:.1%}"
                print(f"| {case} | {method} | {name} | {len(pulls)} | {coverage} | {ensembles.count({})} |", flush=True)


if __name__ == "__main__":
    main()
