"""The Spectrum page on the 32 keys of etab.h5, from the click to the last row. Requires CORECALC_SHARED."""

import os
import time

import psutil

from tests.benchmarks.timing import SHARED_DIR, start_table
from tests.browser.driver import Dashboard, launch_chromium, run_server


def get_cpu_time(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main(tab, server):
    print_row = start_table("The Spectrum page", "To all rows", "The server's CPU", "The browser's CPU", "Load")
    browser = [process for process in psutil.Process().children(recursive=True) if "chrom" in process.name()]
    for _ in range(5):
        tab.upload_files(SHARED_DIR / "data/etab.h5")  # a new upload has no cached rows
        start = time.perf_counter(), get_cpu_time(server), get_cpu_time(*browser)
        tab.open_page("Spectrum")
        end = time.perf_counter(), get_cpu_time(server), get_cpu_time(*browser)
        print_row(*(f"{after - before:.2f} s" for before, after in zip(start, end)), f"{os.getloadavg()[0]:.1f}")
        tab.open_page("Explore")


if __name__ == "__main__":
    with launch_chromium() as chromium_browser, run_server() as app_server:
        main(Dashboard(chromium_browser, app_server.url), psutil.Process(app_server.process.pid))
