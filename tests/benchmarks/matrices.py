"""End-to-end CLI timings on correlator matrices. Requires CORECALC_SHARED."""

import tempfile
from dataclasses import replace
from pathlib import Path

import h5py

from tests.benchmarks.sizes import time_command
from tests.benchmarks.timing import SHARED_DIR, start_table
from tests.mocks import make_large_matrix_mock

COMMANDS_BY_SIZE = {
    3: ("average", "bootstrap", "sample", "check"),
    6: ("average", "bootstrap", "sample"),
    10: ("average", "bootstrap", "sample", "check"),
    30: ("average", "sample"),
    60: ("average",),
}


def main(directory):
    print_row = start_table("Matrices, as whole commands", "Data", "Command", "Seconds")
    for key in ("3s1", "1s0"):
        print_row(
            f"etab.h5, {key}",
            "sample",
            f"{time_command('sample', SHARED_DIR / 'data/etab.h5', '--key', key, '--t0', 1):.1f}",
        )
    for operators, names in COMMANDS_BY_SIZE.items():
        with h5py.File(directory / "matrix.h5", "w") as file:
            file["m"] = replace(make_large_matrix_mock(77, operators), times=24, period=0).draw(0, 1000)
        for name in names:
            seconds = time_command(name, directory / "matrix.h5", "--key", "m", repeats=1)
            print_row(f"{operators} × {operators}, 1,000 samples × 24 times", name, f"{seconds:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
