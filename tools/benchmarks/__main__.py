"""Measure every feature through every interface, and print the tables of docs/performance.md."""

import argparse
import compileall
import sys
import tempfile
from pathlib import Path

import edgeguard
from edgeguard.errors import EdgeguardError
from tools.benchmarks import api, cli, daemon, history, notify, operations, outbox, sounds, web, worker, yamnet
from tools.benchmarks.harness import BenchmarkContext

BENCHMARKS = {
    "start": cli.measure_startup,
    "scan": cli.measure_audio_scan,
    "yamnet": yamnet.compare_with_yamnet,
    "live": yamnet.compare_live_with_yamnet,
    "sounds": sounds.measure_sounds,
    "video": cli.measure_video_scan,
    "evaluate": cli.measure_evaluate,
    "api": api.measure_api,
    "run": daemon.measure_daemon,
    "outbox": outbox.measure_backlog,
    "notify": notify.measure_hanging_destinations,
    "history": history.measure_history,
    "web": web.measure_requests,
    "worker": worker.measure_workers,
    "backup": operations.measure_backup,
    "monitoring": operations.measure_monitoring,
    "browser": web.measure_browser_load,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmarks", description=__doc__)
    add_argument = parser.add_argument
    add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="the tables to print (default: all)")
    add_argument("--scale", type=float, default=1.0, help="multiplies input sizes and durations; 0.1 suits a Pi")
    add_argument("--directory", default="/var/tmp", help="for the inputs, on a disk (default: %(default)s)")
    add_argument(
        "--recordings",
        nargs="+",
        type=Path,
        default=(),
        metavar="WAV",
        help="16 kHz mono files that replace the synthetic audio in `yamnet`, `live` and `worker`",
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    # An installed package has its bytecode compiled.
    compileall.compile_dir(Path(edgeguard.__file__).parent, quiet=1)
    has_failed = False
    for name in [name for name in BENCHMARKS if name in arguments.only]:
        print(f"{name}:\n", flush=True)
        try:
            with tempfile.TemporaryDirectory(prefix="edgeguard-", dir=arguments.directory) as path:
                context = BenchmarkContext(Path(path).absolute(), arguments.scale, arguments.recordings)
                for line in BENCHMARKS[name](context):
                    print(line, flush=True)
        except (EdgeguardError, ImportError, OSError, RuntimeError) as error:
            print(f"The benchmark `{name}` failed: {error}", file=sys.stderr)
            has_failed = True
        print()
    return int(has_failed)


if __name__ == "__main__":
    raise SystemExit(main())
