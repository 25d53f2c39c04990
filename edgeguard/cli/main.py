"""Runs a command: sets up logging, imports the command's module, and maps exceptions to exit codes."""

import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from edgeguard.cli.parser import build_parser
from edgeguard.errors import ConfigError, EdgeguardError
from edgeguard.sinks.writability import WritabilityProbe

_SERVICE_COMMANDS = ("run", "worker")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    # The matrices are so small that extra threads only busy-wait. This must be set before NumPy is imported.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[variable] = "1"
    # `run` unblocks SIGHUP once it can reload. For the other commands it keeps its default action.
    signal.pthread_sigmask(signal.SIG_BLOCK if arguments.command == "run" else signal.SIG_UNBLOCK, {signal.SIGHUP})
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _configure_logging(drop_when_blocked=arguments.command in _SERVICE_COMMANDS)
    try:
        exit_code: int = importlib.import_module(f"edgeguard.cli.{arguments.command}").main(arguments)
        sys.stdout.flush()
    except EdgeguardError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        # stdout is probably closed or full. Python flushes it again at exit, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        print(f"edgeguard: {error}", file=sys.stderr)
        return 1
    return exit_code


def _configure_logging(*, drop_when_blocked: bool) -> None:
    """Log to stderr. With `drop_when_blocked`, discard a record instead of blocking on a full pipe."""
    # Descriptor 2 is redirected while PortAudio or LiteRT initializes, and other threads log during that time.
    handler = logging.StreamHandler(os.fdopen(os.dup(2), "w", errors="backslashreplace"))
    if drop_when_blocked:
        probe = WritabilityProbe(handler.stream)
        handler.addFilter(lambda _: probe.is_writable())
    logging.basicConfig(format="%(message)s", handlers=[handler])
    logging.getLogger("edgeguard").setLevel(logging.INFO)
