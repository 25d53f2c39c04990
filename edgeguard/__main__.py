"""The entry point of `edgeguard` and `python -m edgeguard`."""

import signal


def main() -> int:
    # SIGHUP would terminate the process during the imports. While blocked, it stays pending until `run` can reload.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    from edgeguard.cli.main import main as run_cli

    return run_cli()


if __name__ == "__main__":
    raise SystemExit(main())
