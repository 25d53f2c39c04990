"""`edgeguard backup`: writes the daemon's state and its config to one file."""

from argparse import Namespace

from edgeguard.backup.create import create_backup
from edgeguard.config.state_settings import read_state_settings


def main(arguments: Namespace) -> int:
    config = read_state_settings(arguments.config)
    contents = create_backup(config, arguments.config, arguments.file)
    print(f"Backed up {config.state_dir} to {arguments.file} ({arguments.file.stat().st_size / 1e6:.1f} MB):")
    print(contents.format_table())
    print("It is not encrypted, so keep it private. It has no password files, certificates or downloaded models.")
    return 0
