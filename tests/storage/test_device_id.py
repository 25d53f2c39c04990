import hashlib
import shutil

import pytest

from edgeguard.config import credentials
from edgeguard.config.credentials import DEVICE_ID_FILE_NAME, get_device_id
from edgeguard.config.schema import Config
from edgeguard.storage.database import DEVICE_KIND, Database
from edgeguard.storage.device_id import persist_device_id
from edgeguard.storage.state_format import STATE_FORMAT


@pytest.fixture
def machine_id_file(tmp_path, monkeypatch):
    (file := tmp_path / "machine-id").write_text("first machine\n")
    monkeypatch.setattr(credentials, "_IDENTITY_FILES", (file,))
    return file


@pytest.fixture
def config(tmp_path, machine_id_file):
    (state_dir := tmp_path / "state").mkdir()
    return Config(state_dir=state_dir)


def test_existing_installation_keeps_the_released_hash(config):
    expected_id = hashlib.sha256(b"edgeguardfirst machine\n" + bytes(config.state_dir)).hexdigest()[:12]
    assert get_device_id(config) == persist_device_id(config) == get_device_id(config) == expected_id


def test_id_survives_a_move_of_the_state_directory_and_is_written_once(config, tmp_path):
    expected_id = persist_device_id(config)
    moved_config = Config(state_dir=shutil.move(config.state_dir, tmp_path / "moved"))
    inode = (moved_config.state_dir / DEVICE_ID_FILE_NAME).stat().st_ino
    assert persist_device_id(moved_config) == expected_id
    assert (moved_config.state_dir / DEVICE_ID_FILE_NAME).stat().st_ino == inode


def test_id_of_moved_released_state_is_recovered_from_its_discovery_topic(config):
    topic = "homeassistant/device/edgeguard_0123456789ab_living_room/config"
    Database(config.state_dir, STATE_FORMAT).write_changes({(DEVICE_KIND, topic): b'"living_room"'})
    assert persist_device_id(config) == get_device_id(config) == "0123456789ab"


def test_id_survives_a_new_host_name_in_a_container(config, machine_id_file, monkeypatch):
    machine_id_file.unlink()
    expected_id = persist_device_id(config)
    monkeypatch.setattr("socket.gethostname", lambda: "another-container")
    assert persist_device_id(config) == expected_id


def test_clone_on_another_machine_gets_its_own_id(config, machine_id_file, caplog):
    original_id = persist_device_id(config)
    machine_id_file.write_text("second machine\n")
    assert original_id != persist_device_id(config) == persist_device_id(config)
    assert caplog.text.count(f"device_id: {original_id}") == 1


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"device_id": "a/#"}'])
def test_damaged_file_is_replaced(config, content):
    expected_id = get_device_id(config)
    (config.state_dir / DEVICE_ID_FILE_NAME).write_bytes(content)
    assert persist_device_id(config) == credentials.read_device_id_record(config.state_dir).device_id == expected_id


def test_unusable_state_directory_gives_a_stable_id(machine_id_file):
    config = Config(state_dir=machine_id_file / "state")
    assert persist_device_id(config) == persist_device_id(config) == get_device_id(config)
