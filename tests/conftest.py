import os
import secrets
import shutil
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from edgeguard.daemon import app
from edgeguard.detection.alarms.classifier_gate import ClassifierGate
from edgeguard.errors import ModelError
from edgeguard.inference import download
from edgeguard.vision.analyzer import VisionModels
from edgeguard.vision.expressions import EXPRESSIONS
from tests.support.daemon import DaemonHarness
from tests.support.mock_models import USER_MODEL_DIRECTORY, install_mock_models
from tests.support.notify import NotifySocket
from tests.support.recordings import SHARED_DIRECTORY
from tools.datasets import fer2013
from tools.evaluation.vision.crowds import select_clear_crops, select_crops
from tools.testing.mosquitto import Mosquitto, Subscriber
from tools.testing.process import DaemonProcess

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("repeatable")

THIRD_PARTY_FILE_MISSING = "a third-party file is not in the repository"


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="allow a skip only if " + THIRD_PARTY_FILE_MISSING)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _reject_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _reject_unexpected_skip((yield), collector.config)


def _reject_unexpected_skip(report, config):
    if report.skipped and config.getoption("--fail-on-skip") and THIRD_PARTY_FILE_MISSING not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"unexpected skip: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch, tmp_path, _models_without_yamnet):
    for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "CREDENTIALS_DIRECTORY", "STATE_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", os.fspath(tmp_path / "xdg"))
    monkeypatch.setenv(download.MODEL_DIRECTORY_ENV_VAR, os.fspath(_models_without_yamnet))


@pytest.fixture(scope="session")
def _models_without_yamnet(tmp_path_factory):
    """YAMNet changes the default config's alerts, so only the tests that ask for it get it, here as in CI."""
    directory = tmp_path_factory.mktemp("user-models")
    for path in USER_MODEL_DIRECTORY.glob("*.*") if USER_MODEL_DIRECTORY else ():
        if path.name != download.YAMNET.name:
            (directory / path.name).symlink_to(path.absolute())
    return directory


@pytest.fixture
def exit_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def stopped_broker(tmp_path, exit_stack):
    broker = Mosquitto(tmp_path / "broker")
    exit_stack.callback(broker.stop)
    return broker


@pytest.fixture
def broker(stopped_broker):
    return stopped_broker.start(persistent=True)


@pytest.fixture
def create_subscriber(stopped_broker, exit_stack):
    return lambda topic="#": exit_stack.enter_context(closing(Subscriber(stopped_broker.port, topic)))


@pytest.fixture
def mqtt_subscriber(broker, create_subscriber):
    """A subscriber to every topic."""
    return create_subscriber()


@pytest.fixture
def daemon_harness(tmp_path, stopped_broker, exit_stack, monkeypatch):
    monkeypatch.setattr(app, "TICK_SECONDS", 0.05)
    harness = DaemonHarness(tmp_path, stopped_broker.port)
    exit_stack.callback(harness.stop)
    return harness


@pytest.fixture
def write_config(tmp_path):
    def write_content(content):
        path = tmp_path / "edgeguard.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def run_daemon(write_config, exit_stack):
    def start_process(config, **environment):
        process = DaemonProcess(write_config(config), environment)
        exit_stack.callback(process.stop)
        return process

    return start_process


@pytest.fixture(scope="session")
def minilm_directory(pytestconfig):
    """A directory with MiniLM, which is downloaded once and kept in pytest's cache."""
    directory = pytestconfig.cache.mkdir("models")
    for model in (download.MINILM, download.MINILM_TOKENIZER):
        try:
            path = download.fetch_model(model, directory)
        except ModelError as error:
            pytest.skip(f"MiniLM is unavailable: {error}")
        if path.parent != directory:
            shutil.copy(path, directory)
    return directory


def _require_user_model(model):
    path = Path(USER_MODEL_DIRECTORY or "", model.name)
    if not path.exists():
        pytest.skip(f"{THIRD_PARTY_FILE_MISSING}: {path.name}. Set {download.MODEL_DIRECTORY_ENV_VAR} to its directory")
    return path


@pytest.fixture(scope="session")
def yamnet_file():
    return _require_user_model(download.YAMNET)


@pytest.fixture(scope="session")
def yunet_file():
    return _require_user_model(download.YUNET)


@pytest.fixture
def missing_yunet(tmp_path, monkeypatch):
    """Put an invalid file in the user's model directory, so that YuNet fails to load and no download is tried."""
    (tmp_path / download.YUNET.name).write_text("not a model")
    monkeypatch.setenv(download.MODEL_DIRECTORY_ENV_VAR, os.fspath(tmp_path))


@pytest.fixture
def ungated_classifier(monkeypatch):
    """Let a scripted `smoke_alarm` score count, although no sound persists."""
    monkeypatch.setattr(ClassifierGate, "filter_prediction", lambda self, classification, alarms: classification)


@pytest.fixture
def mock_models(tmp_path, monkeypatch):
    """Make subprocesses load generated mocks of YAMNet and YuNet."""
    install_mock_models(tmp_path / "models", monkeypatch)


@pytest.fixture(scope="session")
def select_real_faces(shared_directory, yunet_file):
    """A function that returns the FER-2013 faces of an expression for which both models are most confident."""
    faces, models = fer2013.load_faces(shared_directory / "faces/fer2013", "PublicTest"), VisionModels(yunet_file)

    def select_faces(expression, count):
        crops = select_crops(faces, (expression,))[:150]
        order = (-models.expression_classifier.predict_probabilities(crops)[:, EXPRESSIONS.index(expression)]).argsort()
        return select_clear_crops(models, crops[order], count)

    return select_faces


@pytest.fixture(scope="session")
def shared_directory():
    if not (SHARED_DIRECTORY / "faces").is_dir():
        pytest.skip(f"{THIRD_PARTY_FILE_MISSING}: ../shared/faces")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def sounds_directory():
    if not (SHARED_DIRECTORY / "sounds").is_dir():
        pytest.skip(f"{THIRD_PARTY_FILE_MISSING}: ../shared/sounds")
    return SHARED_DIRECTORY / "sounds"


@pytest.fixture
def all_models(yamnet_file, minilm_directory, monkeypatch):
    """Provide YAMNet and MiniLM, so that no command needs the network."""
    if yamnet_file.parent != minilm_directory:
        shutil.copy(yamnet_file, minilm_directory)
    monkeypatch.setenv(download.MODEL_DIRECTORY_ENV_VAR, os.fspath(minilm_directory))
    return minilm_directory


@pytest.fixture
def notify_socket(request, tmp_path, monkeypatch):
    is_abstract = getattr(request, "param", "") == "abstract"
    address = f"@edgeguard-{secrets.token_hex(8)}" if is_abstract else str(tmp_path / "n")
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
        connection.bind(address.replace("@", "\0"))
        yield NotifySocket(connection)
