"""Load tests on the loopback address: 30 clients, a large fit during a drag, 500 rapid changes, and Ctrl-C.

The first two use headless clients, because 30 browsers would compete with the server for CPU.
"""

import os
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import psutil

import corecalc
from tests.benchmarks.headless_client import HeadlessClient
from tests.benchmarks.timing import start_table
from tests.browser.driver import Dashboard, launch_chromium, run_server
from tests.helpers import get_example_path, save_samples
from tests.mocks import make_random_mock

CLIENT_COUNT = 30
OPERATOR_COUNT = 8


def format_usage(process):
    return f"{process.num_threads()} threads, {process.memory_info().rss / 1e6:.0f} MB"


def run_concurrently(action, tabs):
    with ThreadPoolExecutor(len(tabs)) as executor:
        return list(executor.map(action, range(len(tabs)), tabs))


def build_gap_prior(text):
    """Return the pion example's gap priors, with `text` for dE1."""
    gaps = corecalc.fit(get_example_path("pion")).analysis.prior["dE"].lognormal
    return {"dE": {"lognormal": [gaps[0], text, gaps[-1]]}}


def is_consistent_with_api(tab, source, **options):
    """Return whether `tab` shows the numbers that the API gives for `source` and `options`."""
    expected = {
        "average": corecalc.average(source, prior=options.get("prior")).text("E0"),
        "fit": f"logGBF = {corecalc.fit(source, **options).logGBF:.1f}",
        "engines": f"{corecalc.sample(source, **options).ess_min:,.0f}",
    }
    return all(text in tab.get_cell_html(cell) for cell, text in expected.items())


def benchmark_concurrent_clients(server, directory):
    columns = "First frame: median", "95th percentile", "CPU until then", "All settled", "Right numbers", "Load before"
    print_row = start_table(f"{CLIENT_COUNT} students at once", "What they do", *columns)
    process = psutil.Process(server.process.pid)
    paths = [save_samples(directory, make_random_mock(n).draw(n, 100), f"student-{n}.txt") for n in range(CLIENT_COUNT)]
    pion = get_example_path("pion")

    def measure_scenario(
        label, action, check=None, prepare=lambda n, tab: tab.enter_value("States", 4), **client_options
    ):
        tabs = [HeadlessClient(server.port, **client_options).wait_until_idle() for _ in range(CLIENT_COUNT)]
        run_concurrently(lambda n, tab: (prepare(n, tab), tab.wait_until_idle()), tabs)
        load, cpu_time, start = os.getloadavg()[0], sum(process.cpu_times()[:2]), time.perf_counter()
        latencies = run_concurrently(action, tabs)
        cpu_time = sum(process.cpu_times()[:2]) - cpu_time
        settled = max(tab.wait_until_idle().view.last_frame_time for tab in tabs) - start
        seconds = (*np.quantile(latencies, [0.5, 0.95]), cpu_time, settled)
        correct = f"{sum(map(check, range(CLIENT_COUNT), tabs))} of {CLIENT_COUNT}" if check else "–"
        print_row(label, *(f"{value:.2f} s" for value in seconds), correct, f"{load:.1f}")
        for tab in tabs:
            tab.close()

    def build_window_command(n):
        return {"type": "window", "end": n % 2, "to": 9 + n // 2 if n % 2 else 1 + n // 2}

    measure_scenario(
        "Type the same prior",
        lambda n, tab: tab.enter_value("dE1", "0.61(30)"),
        lambda n, tab: is_consistent_with_api(tab, pion, states=4, prior=build_gap_prior("0.61(30)")),
    )
    measure_scenario(
        "Type a prior each",
        lambda n, tab: tab.enter_value("dE1", f"0.{30 + n}(30)"),
        lambda n, tab: is_consistent_with_api(tab, pion, states=4, prior=build_gap_prior(f"0.{30 + n}(30)")),
    )
    measure_scenario("Drag to a window each", lambda n, tab: tab.commit_drag(build_window_command(n)))
    measure_scenario(
        "Type 5, 6 or 7 states, on an upload each",
        lambda n, tab: tab.enter_value("States", 5 + n % 3),
        lambda n, tab: is_consistent_with_api(tab, paths[n], states=5 + n % 3),
        lambda n, tab: tab.upload_files(paths[n]),
    )
    print(f"\nThe server afterwards: {format_usage(process)}")


def write_large_matrix(directory):
    """Write 1,000 samples × 24 times of each matrix element to `directory`, with an analysis file for a joint fit."""
    rng, times, letters = np.random.default_rng(0), np.arange(24), ascii_lowercase[:OPERATOR_COUNT]
    energies = 0.3 + 0.25 * np.arange(OPERATOR_COUNT + 2)
    amplitudes = np.eye(OPERATOR_COUNT, len(energies)) + 0.3 * rng.standard_normal((OPERATOR_COUNT, len(energies)))
    mean = np.einsum("in,jn,nt->ijt", amplitudes, amplitudes, np.exp(-np.outer(energies, times)))
    samples = mean + 0.01 * np.exp(-energies[0] * times) * rng.standard_normal((1000, *mean.shape))
    np.savez(
        directory / "large.npz",
        **{f"m.{a}{b}": samples[:, i, j] for i, a in enumerate(letters) for j, b in enumerate(letters)},
    )
    (directory / "large.toml").write_text(
        'format = 1\ndata = {file = "large.npz", levels = false}\ncorrelator = [{key = "m"}]'
    )
    return directory / "large.npz", directory / "large.toml"


def benchmark_contention(server, directory):
    print_row = start_table(
        "One tab beside another", "The other", "A drag's step: median", "worst", "A change, to settled: worst"
    )
    files = write_large_matrix(directory)
    small, large = HeadlessClient(server.port).wait_until_idle(), HeadlessClient(server.port).wait_until_idle()

    def measure_while(label, is_running):
        steps, changes = [], []
        while is_running() or not steps:
            steps += [small.send_preview({"type": "window", "end": 0, "to": to}) for to in range(2, 10)]
            start = time.perf_counter()
            small.enter_value("dE1", f"0.{next(priors)}(300)")
            changes.append(small.wait_until_idle().view.last_frame_time - start)
        print_row(label, *(f"{1e3 * value:,.0f} ms" for value in (np.median(steps), max(steps), max(changes))))

    priors, end = cycle(range(400, 999)), time.perf_counter() + 3
    measure_while("Rests", lambda: time.perf_counter() < end)
    with ThreadPoolExecutor(1) as executor:
        upload = executor.submit(large.upload_files, *files)
        measure_while(f"Opens a matrix of {OPERATOR_COUNT} operators", lambda: not upload.done())
        upload.result()
    assert "E</i><sub>0</sub> = " in large.get_cell_html("fit")
    assert "m.aa" in large.get_cell_html("fit")
    for page in ("", "stability"):
        large.page, end = page, time.perf_counter() + 10
        large.request_rerun()
        measure_while(f"Runs its engines on {page.title() or 'Explore'}", lambda end=end: time.perf_counter() < end)
    small.close()
    large.close()


def benchmark_rapid_changes(browser, server, print_row):
    tab, process = Dashboard(browser, server.url), psutil.Process(server.process.pid)
    tab.set_input("States", 4)
    before = format_usage(process)
    for change in range(500):
        tab.type_text("dE1", f"0.{300 + change}(200)")
    time.sleep(1)
    tab.wait_until_idle()
    last = corecalc.fit(get_example_path("pion"), states=4, prior=build_gap_prior("0.799(200)"))
    print_row(
        "After 500 rapid changes, the last settings' result is shown",
        "yes" if f"logGBF = {last.logGBF:.1f}" in tab.get_text("fit") else "NO",
    )
    time.sleep(12)
    print_row("The server before and after them", f"{before}; {format_usage(process)}")

    tab.open_page("Errors")
    tab.set_input("States", 8)
    tab.type_text("Effective draws", 500_000)
    time.sleep(2)
    busy = process.cpu_percent(1)
    tab.close()
    time.sleep(1.5)
    print_row(
        "Its CPU during a long run, and 1.5 s after the tab closes", f"{busy:.0f}% and {process.cpu_percent(2):.0f}%"
    )


def main(browser, directory):
    for benchmark in (benchmark_concurrent_clients, benchmark_contention):
        with run_server() as server:
            benchmark(server, directory)
    print_row = start_table("Under load", "What", "Measured")
    with run_server() as server:
        benchmark_rapid_changes(browser, server, print_row)
        tab = Dashboard(browser, server.url + "errors")
        tab.type_text("Effective draws", 500_000)
        time.sleep(1)
        start = time.perf_counter()
        server.process.send_signal(signal.SIGINT)
        server.process.wait(60)
        print_row("Ctrl-C ends a busy server in", f"{time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with launch_chromium() as chromium_browser, tempfile.TemporaryDirectory() as temp_directory:
        main(chromium_browser, Path(temp_directory))
