"""Concurrent sessions: cache sharing, isolation and scheduling."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import corecalc
from corecalc import Analysis, InputError
from corecalc.analysis.pipeline import Pipeline
from corecalc.dashboard.server import scheduler
from corecalc.dashboard.server.frame_stream import FrameStream
from corecalc.dashboard.state.workspace import open_example
from corecalc.data.readers import File, from_array
from corecalc.reporting.views.explore import build_explore_view
from corecalc.runtime import threads
from corecalc.runtime.cache import CACHE_SIZE, StageCache, share_caches
from corecalc.runtime.threads import map_parallel
from tests.helpers import get_example_path, make_mock, save_samples

TIMEOUT = 60


@pytest.fixture(autouse=True)
def shared_cache():
    with share_caches():
        yield


def build_workspace(table, **settings):
    workspace = open_example()
    return workspace.with_settings(workspace.analysis.edit(table, **settings))


def test_sessions_share_stages_with_equal_settings():
    first, same, other = (build_workspace("model", states=n).pipeline for n in (3, 3, 4))
    assert first.chains is same.chains
    assert first.selection.weighted_scan.scan is other.selection.weighted_scan.scan
    assert first.fit.solution is not other.fit.solution


def test_shared_run_does_not_leak_settings_between_sessions():
    first, second = (build_workspace("check", target=target).pipeline for target in (0.001, 0.002))
    assert first.fit.solution is second.fit.solution
    assert [next(iter(p.bootstrap)).analysis.check.target for p in (first, second)] == [0.001, 0.002]


def test_identical_uploads_do_not_share_stages():
    file = File("pion.dat", get_example_path("pion").read_bytes())
    workspaces = open_example(), open_example().load_files([file]), open_example().load_files([file])
    assert len({workspace.pipeline.setup.measurements for workspace in workspaces}) == 3


def test_matrices_with_equal_keys_are_rotated_independently():
    sources = [from_array({"m": make_mock("matrix").draw(seed)}) for seed in (0, 1)]
    first, second = (
        Pipeline(Analysis().edit("correlator", key="m/level0"), source).setup.ensemble.mean for source in sources
    )
    assert (first != second).all()


@pytest.mark.slow
def test_concurrent_sessions_get_independent_results(tmp_path):
    paths = [save_samples(tmp_path, make_mock().draw(n), f"{n}.txt") for n in range(2)]
    cases = [(source, states) for source in (None, None, *paths) for states in (2, 3)]

    def run_session(case):
        source, states = case
        workspace = open_example().load_files([File("pion.dat", source.read_bytes())]) if source else open_example()
        workspace = workspace.with_settings(workspace.analysis.edit("model", states=states))
        stream, version = FrameStream(build_explore_view(workspace.context, ["E0"], ("E0", "a0"))), 0
        while not (frame := stream.poll_updates(version))["done"]:
            version = frame["version"]
        return stream, stream.poll_updates(0)["panels"]

    with ThreadPoolExecutor(len(cases)) as executor:
        results = list(executor.map(run_session, cases))
    for (source, states), (_, panels) in zip(cases, results):
        source = source or get_example_path("pion")
        assert corecalc.average(source).text("E0") in panels["average"]["html"]
        assert f"logGBF = {corecalc.fit(source, states=states).logGBF:.1f}" in panels["fit"]["html"]
        assert f"{corecalc.sample(source, states=states).ess_min:,.0f}" in panels["engines"]["html"]


def test_concurrent_requests_compute_stage_once():
    calls, barrier, caches = [], threading.Barrier(4, timeout=TIMEOUT), [StageCache() for _ in range(4)]

    def compute_stage(number):
        calls.append(number)
        time.sleep(0.02)
        return number

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(lambda cache: (barrier.wait(), cache(compute_stage, 7))[1], caches)) == [7] * 4
    assert calls == [7]


def test_shared_cache_releases_unreferenced_results():
    class StageResult:
        def __init__(self, number):
            pass

    cache = StageCache()
    refs = [weakref.ref(cache(StageResult, n)) for n in range(10)]
    assert sum(ref() is not None for ref in refs) == CACHE_SIZE
    del cache
    gc.collect()
    assert not any(ref() for ref in refs)


def test_stage_error_is_raised_for_every_caller():
    def raise_error():
        raise InputError("rejected", "Invalid input.")

    for cache in [StageCache(), StageCache()] * 2:
        with pytest.raises(InputError):
            cache(raise_error)


def test_scheduler_runs_tasks_in_deadline_order():
    queue, order = scheduler.PriorityScheduler(1, slot_timeout=TIMEOUT), []

    def run_task(delay):
        with queue.acquire_slot(delay):
            order.append(delay)

    with ThreadPoolExecutor(3) as executor, queue.acquire_slot(1000) as can_continue:
        assert can_continue()
        for count, delay in enumerate((3000, 2000, 0), 1):
            executor.submit(run_task, delay)
            while len(queue._waiting) < count:
                time.sleep(0.001)
            assert can_continue() == (delay > 0)
    assert order == [0, 2000, 3000]


def test_scheduler_releases_slot_after_timeout():
    queue = scheduler.PriorityScheduler(1, slot_timeout=0.01)
    with ThreadPoolExecutor(1) as executor, queue.acquire_slot(scheduler.FIRST_FRAME_DELAY):
        assert executor.submit(queue.acquire_slot(scheduler.REFINEMENT_DELAY)(lambda: "done")).result(TIMEOUT) == "done"


def test_saturated_pool_does_not_block_other_callers():
    started, release = threading.Semaphore(0), threading.Event()
    with ThreadPoolExecutor(2) as executor:
        executor.submit(
            map_parallel, lambda _: (started.release(), release.wait(TIMEOUT)), range(2 * threads.THREAD_COUNT)
        )
        try:
            assert all(started.acquire(timeout=TIMEOUT) for _ in range(threads.THREAD_COUNT))
            assert executor.submit(map_parallel, abs, [-1, -2, -3]).result(TIMEOUT / 2) == [1, 2, 3]
        finally:
            release.set()


def test_pool_propagates_first_exception():
    with pytest.raises(IndexError):
        map_parallel([0].__getitem__, [0, 1, "invalid index"])
