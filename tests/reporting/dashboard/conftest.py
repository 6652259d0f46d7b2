import pytest

from farm.reporting.addresses import Addresses
from tests.support.browser import chromium
from tests.support.monitoring import serving
from tests.support.pages import Page


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Afterwards, nothing may have been refused or thrown. A test's server may have stopped."""
    page = Page(browser)
    page.resize(1280)
    yield page
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture
def at(store):
    with serving(store) as url:
        yield Addresses(url)
