import pytest

from tests.browser.driver import USE_FIREFOX, Dashboard, create_context, launch_chromium, launch_firefox, run_server
from tests.helpers import make_mock, save_samples


@pytest.fixture(scope="session")
def browser():
    with (launch_firefox if USE_FIREFOX else launch_chromium)() as instance:
        if instance is None:
            pytest.skip("Chromium is not on the PATH")
        yield instance


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with run_server(cwd=tmp_path_factory.mktemp("working_directory")) as instance:
        yield instance


@pytest.fixture(scope="session")
def shared_context(browser):
    return create_context(browser)


@pytest.fixture
def upsilon(tmp_path):
    return save_samples(tmp_path, make_mock("upsilon").draw(5), "upsilon.txt")


@pytest.fixture
def open_dashboard(browser, server, shared_context):
    """Yield a function that opens a tab. At teardown, no tab may have a script error or a request to another host."""
    tabs = []

    def open_tab(path="", **options):
        tabs.append(Dashboard(browser, server.url + path, **{"shared_context": shared_context, **options}))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.close()
        assert not tab.errors
        assert {url for url in tab.requests if not url.startswith((server.url, "blob:", "data:"))} == set()
