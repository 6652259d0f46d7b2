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
    page = Page(browser)
    page.resize(1280)
    page.allow_charts(False)
    yield page
    browser.get("about:blank")
    assert page.errors() == []


@pytest.fixture
def at(store):
    with serving(store) as url:
        yield Addresses(url)
