import pytest

from intraop.report.page import page
from tests.report.browser import PROGRAMS, installed, launched


@pytest.fixture(scope="session", params=PROGRAMS)
def _launched(request, tmp_path_factory):
    if not installed(request.param):
        pytest.skip(f"needs {' and '.join(PROGRAMS[request.param])}")
    with launched(request.param, tmp_path_factory.mktemp(request.param)) as browser:
        yield browser


@pytest.fixture
def browser(_launched):
    """A script's error, a blocked request or text that leaves its canvas fails the test."""
    yield _launched
    problems = _launched.value("window.problems ?? []")
    _launched.open("about:blank")
    assert problems == []


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report of these sections."""

    def open_report(*sections, size=(1280, 640)):
        (tmp_path / "report.html").write_text(page(sections), "utf-8")
        browser.open((tmp_path / "report.html").as_uri(), size)
        browser.wait_for("$$('.readout').every((each) => each.textContent)")

    return open_report
