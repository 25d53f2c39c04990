import pytest

from edgeguard.config.schema import Config
from edgeguard.custom_sounds import teaching
from edgeguard.custom_sounds.learning import learn_template
from tests.support.custom_sounds import record_examples


@pytest.fixture(scope="session")
def chime_result():
    return learn_template(record_examples())


@pytest.fixture
def teach_chime(chime_result, monkeypatch):
    """Returns a function that stores the chime under a name. Learning is deterministic, so it runs only once."""
    monkeypatch.setattr(teaching, "learn_template", lambda _: chime_result)
    return lambda config, name, target_label=None: teaching.teach_sound(config, name, record_examples(), target_label)


@pytest.fixture
def config(tmp_path):
    return Config(state_dir=tmp_path / "state")
