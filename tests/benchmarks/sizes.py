"""Timings of every feature through the API and the CLI, on small and large mocks that were not used for tuning."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import corecalc
from tests.benchmarks.timing import SHARED_DIR, measure_best_time, start_table
from tests.helpers import get_example_path
from tests.mocks import make_random_mock

FEATURES = ("inspect", "fit", "average", "bootstrap", "sample", "check")
SIZES = [(30, 16, 1), (30, 256, 3), (1000, 64, 2), (1000, 64, 8), (1000, 256, 4), (100_000, 16, 3), (100_000, 256, 8)]


def draw_ensemble(samples, times, periodic):
    energies = tuple(np.array([7, 25, 45, 70, 100]) / times)
    return replace(
        make_random_mock(21), times=times, period=times * periodic, energies=energies, growth=1 / times
    ).draw(0, samples)


def time_command(*arguments, repeats=2):
    def run_command():
        process = subprocess.run(
            [sys.executable, "-m", "corecalc", *map(str, arguments)], capture_output=True, text=True
        )
        if process.returncode:
            print(f"corecalc {arguments[0]} ended with status {process.returncode}. {process.stderr}")

    return measure_best_time(run_command, repeats)[0]


def main(directory):
    corecalc.check(get_example_path("pion"))
    print_row = start_table(
        "The API once warm, in seconds", "Samples × times", "States", *FEATURES, "`average`, as a process"
    )
    for samples, times, states in SIZES:
        for periodic in (True, False) if samples == 1000 and states < 8 else (True,):
            data = draw_ensemble(samples, times, periodic)
            # `average` scans the number of states, and `inspect` does not fit.
            options = [{} if name in ("inspect", "average") else {"states": states} for name in FEATURES]
            seconds = [
                measure_best_time(lambda n=name, o=option, d=data: getattr(corecalc, n)(d, **o), 1)[0]
                for name, option in zip(FEATURES, options)
            ]
            np.save(directory / "data.npy", data)
            seconds.append(time_command("average", directory / "data.npy"))
            print_row(
                f"{samples:,} × {times}{'' if periodic else ', not folded'}", states, *(f"{s:.2f}" for s in seconds)
            )

    print_row = start_table("Whole processes on etas.data", "Command", "Seconds")
    print_row("`corecalc --help`", f"{time_command('--help'):.2f}")
    for name in FEATURES:
        print_row(f"`corecalc {name}`", f"{time_command(name, SHARED_DIR / 'data/etas.data'):.2f}")
    print_row(
        "`corecalc export -o report.html`",
        f"{time_command('export', SHARED_DIR / 'data/etas.data', '-o', directory / 'report.html'):.2f}",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
