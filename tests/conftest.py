import os
from pathlib import Path

import pytest

from corecalc.runtime.threads import limit_blas_threads

HAS_SHARED_DATA = Path(os.environ.get("CORECALC_SHARED") or os.devnull).is_dir()


@pytest.fixture(scope="session")
def shared():
    """The directory of public data and reference answers, which is not part of the project."""
    if not HAS_SHARED_DATA:
        pytest.skip("set CORECALC_SHARED to the directory of reference data")
    return Path(os.environ["CORECALC_SHARED"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def _limit_blas_threads():
    with limit_blas_threads():
        yield


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") and HAS_SHARED_DATA:
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr[-1]}"
    return report
