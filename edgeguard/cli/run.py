"""`edgeguard run`: the daemon."""

import logging
import os
import signal
import sys
import time
from argparse import Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, Protocol

from edgeguard.cli.config_file import read_config
from edgeguard.config.schema import Config
from edgeguard.daemon.app import Daemon
from edgeguard.daemon.dependencies import DaemonDependencies
from edgeguard.daemon.memory import limit_heap_growth, release_model_pages
from edgeguard.errors import ConfigError, EdgeguardError
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.sinks.console import ConsoleSink
from edgeguard.sources.factory import open_source
from edgeguard.sources.microphone import Microphones

CONFIG_STABLE_SECONDS = 0.25
MAX_RELOAD_ATTEMPTS = 4

log = logging.getLogger(__name__)


class Service(Protocol):
    def run(self) -> None: ...

    def stop(self) -> None: ...


def main(arguments: Namespace) -> NoReturn:
    limit_heap_growth()
    config = read_config(arguments.config)
    if not (config.mqtt or config.notify):
        log.info("no broker is configured and `notify` is empty, so alerts go only to this console")
    daemon = Daemon(
        config, DaemonDependencies(_create_classifier, partial(open_source, Microphones()), ConsoleSink(arguments.json))
    )
    signal.signal(signal.SIGHUP, lambda *_: daemon.request_reload(partial(read_stable_config, arguments.config)))
    # The entry point blocked SIGHUP. One that arrived since then is delivered now, as a reload.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})
    run_service(daemon)


def read_stable_config(path: Path | None) -> Config:
    """Read `path` until two reads agree, because a partly written file can be valid but lack places or outputs."""
    config = read_config(path)
    for _ in range(MAX_RELOAD_ATTEMPTS):
        time.sleep(CONFIG_STABLE_SECONDS)
        previous_config, config = config, read_config(path)
        if config == previous_config:
            return config
    raise ConfigError(f"{path} is still being written. Reload again when it is complete.")


def _create_classifier() -> SoundClassifier:
    classifier = SoundClassifier()
    release_model_pages()
    return classifier


def run_service(service: Service) -> NoReturn:
    """Run `service` until SIGTERM or SIGINT, and then exit the process."""
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: service.stop())
    exit_status = 0
    try:
        service.run()
    except EdgeguardError:
        raise
    except Exception:
        log.exception("edgeguard has met a bug, and exits so that it can be restarted")
        exit_status = 1
    with suppress(OSError):
        sys.stdout.flush()
    # A normal exit would wait for PortAudio to close a device that may be gone, and unload FFmpeg while it is in use.
    os._exit(exit_status)
