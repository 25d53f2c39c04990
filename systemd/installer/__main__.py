"""The entry point that systemd/install.sh runs."""

import fcntl
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .install import Report, install_edgeguard
from .machine import InstallError, Machine
from .options import parse_options
from .uninstall import uninstall_edgeguard

EXIT_NEEDS_ATTENTION = 3


def main(argv: Sequence[str], machine: Machine) -> int:
    try:
        options = parse_options(argv)
        with _hold_installer_lock(machine):
            if options.uninstall:
                uninstall_edgeguard(machine, options.purge)
                return 0
            report = install_edgeguard(machine, options)
            _print_report(report)
            return EXIT_NEEDS_ATTENTION if report.errors else 0
    except (InstallError, OSError) as error:
        print(f"{error}\nThe installer stopped.", file=sys.stderr)
    except (KeyboardInterrupt, EOFError):
        print("\nThe installer was interrupted. It is safe to run it again.", file=sys.stderr)
    return 1


@contextmanager
def _hold_installer_lock(machine: Machine) -> Iterator[None]:
    if not os.access(machine.root, os.W_OK):
        raise InstallError("The installer needs root and a writable file system. Run it with sudo.")
    machine.releases_directory.mkdir(parents=True, exist_ok=True)
    with (machine.releases_directory / "lock").open("w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InstallError("Another installer is running. Wait for it to finish.") from None
        yield


def _print_report(report: Report) -> None:
    print("", *report.notes, sep="\n")
    if report.errors:
        print("\nedgeguard is installed, but do not rely on it yet:", *report.errors, sep="\n  ")
    else:
        print("edgeguard is installed and running, and starts at every boot.")


if __name__ == "__main__":
    os.umask(0o022)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # A dropped SSH session must not leave the daemon stopped, so these signals roll back as Ctrl-C does.
    for signal_number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    sys.exit(main(sys.argv[1:], Machine()))
