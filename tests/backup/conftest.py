import shutil
from pathlib import Path

import pytest

from edgeguard.backup.create import create_backup
from edgeguard.config.schema import Config

RELEASED_STATE = Path(__file__).parents[1] / "formats/released/state"


@pytest.fixture
def source_directory(tmp_path):
    """The state of an earlier release, with a custom sound and files that a backup omits."""
    directory = shutil.copytree(RELEASED_STATE, tmp_path / "source")
    for name in ("sounds/gate/sound.json", "sounds/gate/1.flac", "models/yamnet.tflite", "notes.txt"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)
    return directory


@pytest.fixture
def backup_file(tmp_path, source_directory):
    create_backup(Config(state_dir=source_directory), None, file := tmp_path / "backup.zip")
    return file
