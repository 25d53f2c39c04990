import pytest

from edgeguard.config.loader import load_config
from edgeguard.errors import ConfigError


@pytest.fixture
def load_text(write_config):
    return lambda content: load_config(write_config(content))


@pytest.fixture
def get_load_error(load_text):
    def get_error(content):
        with pytest.raises(ConfigError) as error_info:
            load_text(content)
        return str(error_info.value)

    return get_error
