"""Timing and table helpers for the benchmarks."""

import os
import time
from pathlib import Path

SHARED_DIR = Path(os.environ.get("CORECALC_SHARED", "../shared")).resolve()


def measure_best_time(function, repeats=3):
    """Return the minimum time of `repeats` calls of `function`, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def start_table(title, *columns):
    """Print the header of a Markdown table with `columns`, and return a function that prints one row."""

    def print_row(*cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print(f"\n### {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))
    return print_row
