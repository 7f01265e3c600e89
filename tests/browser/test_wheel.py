import os
import subprocess
import sys
import zipfile

from corecalc.runtime.paths import SITE_DIRECTORY
from tests.browser.driver import Dashboard, run_server
from tests.browser.test_dashboard import EXPLORE_CHARTS, get_listen_addresses


def test_wheel_serves_dashboard_on_loopback(browser, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=SITE_DIRECTORY, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "installed")}}
    site = subprocess.check_output(
        [sys.executable, "-c", "import corecalc.runtime.paths as p; print(p.SITE_DIRECTORY)"], text=True, **options
    )
    assert site.strip() == str(tmp_path / "installed/corecalc/site")
    with run_server(**options) as server:
        tab = Dashboard(browser, server.url)
        assert set(tab.get_charts()) == EXPLORE_CHARTS
        assert get_listen_addresses(server) == ["127.0.0.1"]
        assert all(url.startswith((server.url, "blob:", "data:")) for url in tab.requests)
        tab.close()
