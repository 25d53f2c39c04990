"""`edgeguard demo`: runs the real daemon and its web UI on a synthesized scene."""

import logging
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from argparse import Namespace
from pathlib import Path
from typing import NoReturn

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES
from edgeguard.cli.config_file import read_config
from edgeguard.cli.run import run_service
from edgeguard.config.schema import ClipsConfig, Config, Microphone, Place, WebConfig
from edgeguard.daemon.app import Daemon
from edgeguard.daemon.dependencies import DaemonDependencies
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.sinks.console import ConsoleSink
from edgeguard.sources.pacing import play_in_real_time
from edgeguard.sources.resampler import Capture, Captures
from edgeguard.sources.synthetic import synthesize_demo_scene
from edgeguard.web.urls import format_url

log = logging.getLogger(__name__)


def main(arguments: Namespace) -> NoReturn:
    run_service(_DemoService(arguments))


class _DemoService:
    def __init__(self, arguments: Namespace) -> None:
        # Only the config's rules and web UI settings are used. A synthesized alarm must never reach a real broker or
        # history.
        user_config = read_config(arguments.config)
        place = Place("demo", Microphone("file", display_name="a synthesized scene"), user_config.rules)
        self._samples, self._is_fast = synthesize_demo_scene(), arguments.fast
        # Someone at a terminal may open the link at any time. A script expects the command to end.
        self._is_interactive = sys.stdout.isatty() and not arguments.fast
        self._web_config = user_config.page or WebConfig(_find_free_port())
        self._state_directory = tempfile.TemporaryDirectory(prefix="edgeguard-demo-", ignore_cleanup_errors=True)
        config = Config(
            (place,), state_dir=Path(self._state_directory.name), page=self._web_config, clips=ClipsConfig()
        )
        dependencies = DaemonDependencies(SoundClassifier, self._open_source, ConsoleSink(arguments.json))
        self._daemon = Daemon(config, dependencies, stop_at_end_of_source=True)
        self.stop = self._daemon.stop

    def run(self) -> None:
        log.info(
            "%.0f seconds in a quiet room: a smoke alarm, a harmless microwave, a siren and a CO alarm. "
            "Nothing is played aloud. The scene repeats %s.",
            len(self._samples) / SAMPLE_RATE_HZ,
            "until you press Ctrl-C" if self._is_interactive else "for as long as the web UI is open",
        )
        with self._state_directory:
            self._daemon.run()
        log.info("The demo has ended, and its web UI with it. Run `edgeguard demo` to start it again.")

    def _open_source(self, _: Microphone) -> Captures:
        if self._is_fast:
            return self._generate_captures()
        # Without a desktop, Python would start a text browser in this terminal.
        if self._is_interactive and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            web_url = format_url(self._web_config.address, self._web_config.port)
            threading.Thread(target=webbrowser.open, args=[web_url], daemon=True).start()
        return play_in_real_time(self._generate_captures())

    def _generate_captures(self) -> Captures:
        while True:
            for start in range(0, len(self._samples), STEP_SAMPLES):
                yield Capture(SAMPLE_RATE_HZ, self._samples[start : start + STEP_SAMPLES, None])
            has_viewer = (live_feed := self._daemon.get_live_feed()) and live_feed.has_client()
            if self._is_fast or not (self._is_interactive or has_viewer):
                return


def _find_free_port() -> int:
    """Return the default port, or an ephemeral one if a real daemon uses the default."""
    defaults = WebConfig()
    try:
        server = socket.create_server((defaults.address, defaults.port))
    except OSError:
        server = socket.create_server((defaults.address, 0))
    with server:
        return int(server.getsockname()[1])
