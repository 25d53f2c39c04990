"""Print, as one line of JSON, the settings of a config file that decide which extras the installer adds.

The installer never imports this script. It runs it under the new release's Python, because only the release's own
loader knows every way to write a setting.
"""

import json
import sys
from pathlib import Path

from edgeguard.config.loader import load_config


def main(config_file: str) -> None:
    config = load_config(Path(config_file))
    summary = {
        "second_opinion_mode": config.second_opinion.mode,
        "camera_kinds": [place.camera.kind for place in config.places if place.camera],
        "needs_apprise": any(not destination.is_webhook for destination in config.notify),
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
