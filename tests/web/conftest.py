import pytest
from playwright.sync_api import expect

from edgeguard.detection import audio_health
from edgeguard.web import live_feed
from tests.support.web import WebClient
from tools.testing.browser import launch_chromium


@pytest.fixture
def web_client(daemon_harness):
    return WebClient(daemon_harness)


@pytest.fixture
def standalone_client(web_client, daemon_harness, monkeypatch):
    """The client of a daemon without a broker, whose microphones stay live while the test plays nothing."""
    daemon_harness.broker_port = None
    monkeypatch.setattr(audio_health, "OUTAGE_TIMEOUT_SECONDS", 600.0)
    monkeypatch.setattr(live_feed, "MAX_LIVE_AGE_SECONDS", 600.0)
    return web_client


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a Content Security Policy violation, or a request to another host."""
    page, errors = browser.new_page(reduced_motion="reduce", http_credentials={"username": "", "password": "pä"}), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    page.on("request", lambda request: "http://127.0.0.1:" in request.url or errors.append(request.url))
    yield page
    page.close()
    assert errors == []
