"""A real ntfy server on a free loopback port."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any

from tools.testing.polling import DEFAULT_TIMEOUT_SECONDS, find_free_port, is_listening, wait_until


def find_ntfy() -> str | None:
    """Return the path of the program. `make test` may have put it in the virtual environment."""
    return shutil.which("ntfy", path=f"{os.environ['PATH']}:{sys.prefix}/ntfy/bin")


class Ntfy:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.port = find_free_port()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, **settings: object) -> "Ntfy":
        """`settings` are keys of ntfy's server.yml, with `_` for `-`. None removes a default."""
        defaults = {
            "listen_http": f"127.0.0.1:{self.port}",
            "base_url": f"http://127.0.0.1:{self.port}",
            # Polling would exceed the default rate limit.
            "visitor_request_limit_burst": 100_000,
            "attachment_cache_dir": str(self.directory / "attachments"),
        }
        config = {key.replace("_", "-"): value for key, value in (defaults | settings).items() if value is not None}
        config_path = self.directory / "server.yml"
        config_path.write_text(json.dumps(config))
        with (self.directory / "ntfy.log").open("ab") as log_file:
            self._process = subprocess.Popen(
                [find_ntfy() or "ntfy", "serve", "--config", config_path], stdout=log_file, stderr=log_file
            )
        wait_until(lambda: is_listening(self.port), "ntfy to start")
        return self

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait(DEFAULT_TIMEOUT_SECONDS)
            self._process = None

    def get_apprise_url(self, topic: str) -> str:
        return f"ntfy://127.0.0.1:{self.port}/{topic}"

    def fetch_messages(self, topic: str) -> list[dict[str, Any]]:
        """Return the messages of `topic`, as a phone receives them."""
        return [
            json.loads(line) for line in fetch_url(f"http://127.0.0.1:{self.port}/{topic}/json?poll=1").splitlines()
        ]

    def wait_for_messages(self, topic: str, count: int) -> list[dict[str, Any]]:
        wait_until(lambda: len(self.fetch_messages(topic)) >= count, f"{count} messages on {topic}")
        return self.fetch_messages(topic)


def fetch_url(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=DEFAULT_TIMEOUT_SECONDS) as response:
        return response.read()
