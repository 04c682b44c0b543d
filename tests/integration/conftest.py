import pytest

from tests.helpers.browser import chromium


@pytest.fixture(scope="module")
def _chromium():
    with chromium() as opened:
        yield opened


@pytest.fixture
def browser(_chromium):
    """A module's tests share it. A test fails if a page has logged an error."""
    yield _chromium
    _chromium.devtools("Emulation.setEmulatedMedia", media="")
    assert _chromium.errors() == []
