"""Time and memory to read large text files, compared with pandas.read_csv: python -m tests.benchmarks.reading"""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from corecalc.data.readers import collect_files, read_dataset
from tests.data.readers.helpers import make_ensemble

REPEATS = 3


def write_rows(path, samples, cell="%.8e", delimiter=" ", tag=""):
    values = make_ensemble(samples, 32)
    np.savetxt(path, values, tag + delimiter.join([cell] * 32))
    return values.shape


def write_long(path, samples):
    values = make_ensemble(samples, 24)
    block = "".join(f"{{0}},{t},%.8e\n" for t in range(24))
    path.write_text("".join(block.format(i) % tuple(row) for i, row in enumerate(values.tolist())))
    return values.shape


LAYOUTS = {
    "a row a sample, spaces": (write_rows, r"\s+"),
    "a row a sample, commas": (partial(write_rows, delimiter=","), ","),
    "tagged, aligned": (partial(write_rows, cell="%16.8e", tag="pion "), r"\s+"),
    "sample, time, value": (write_long, ","),
}


def load_first_series(path):
    dataset = read_dataset(collect_files(path))
    return dataset.load(next(iter(dataset.shapes)))


def measure_time(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_readers(path, shape, separator):
    """Return the best times of corecalc and pandas on `path`, run alternately, and corecalc's peak memory."""
    readers = [partial(load_first_series, path), partial(pd.read_csv, path, sep=separator, header=None)]
    seconds, pandas_seconds = np.min([[measure_time(reader) for reader in readers] for _ in range(REPEATS)], axis=0)
    tracemalloc.start()
    assert load_first_series(path).values.shape == shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, pandas_seconds, peak


def main():
    print("| Layout | Samples | MB | corecalc (s) | pandas (s) | Ratio | Peak (MB) |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "correlator.txt")
        for name, (write, separator) in LAYOUTS.items():
            for samples in (10_000, 100_000):
                seconds, pandas_seconds, peak = measure_readers(path, write(path, samples), separator)
                print(
                    f"| {name} | {samples:,} | {path.stat().st_size / 1e6:.0f} | {seconds:.3f} | {pandas_seconds:.3f} "
                    f"| {seconds / pandas_seconds:.2f} | {peak / 1e6:.0f} |"
                )


if __name__ == "__main__":
    main()
