"""CPU time of `scan`, of the daemon and of YAMNet, on the same audio."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from edgeguard.config.schema import get_default_state_dir
from edgeguard.inference import download
from edgeguard.sources.ffmpeg import read_duration_seconds
from tools.benchmarks import inputs
from tools.benchmarks.harness import (
    BenchmarkContext,
    compute_median_cost,
    format_header,
    format_mqtt,
    format_places,
    format_row,
    start_broker,
    start_daemon,
    start_subscriber,
    wait_until_hearing,
)
from tools.testing.process import read_resource_usage

REPEAT_COUNT = 3
LIVE_SECONDS = 120
LIVE_PLACE_COUNTS = (1, 16)

_WARMUP_SECONDS = 3
_BASELINE_COMMAND = (sys.executable, str(Path(__file__).with_name("yamnet_baseline.py")))


def compare_with_yamnet(context: BenchmarkContext) -> Iterator[str]:
    model_file = _fetch_yamnet()
    files = [file.absolute() for file in context.recordings]
    files = files or [inputs.write_long_wav(context.directory / "long.wav", context.scale_size(120))]
    hours = sum(read_duration_seconds(str(file)) or 0 for file in files) / 3600
    yield format_header("Audio", "`scan`, CPU s", "YAMNet, CPU s", "Ratio")
    scan_costs, yamnet_costs = [], []
    # The runs alternate, so that both programs see the same background load.
    for _ in range(REPEAT_COUNT):
        scan_costs.append(context.measure_command("scan", "--json", *files))
        yamnet_costs.append(context.measure_command(model_file, *files, program=_BASELINE_COMMAND))
    scan_seconds, yamnet_seconds = (compute_median_cost(costs).cpu_seconds for costs in (scan_costs, yamnet_costs))
    title = f"{hours:.1f} h, {'recorded' if context.recordings else 'synthetic'}"
    yield format_row(title, f"{scan_seconds:.2f}", f"{yamnet_seconds:.2f}", f"{scan_seconds / yamnet_seconds:.2f}")


def compare_live_with_yamnet(context: BenchmarkContext) -> Iterator[str]:
    """Run the default daemon beside one YAMNet loop, both in real time. Recordings must outlast the measurement."""
    model_file, duration_seconds = _fetch_yamnet(), context.scale_size(LIVE_SECONDS, minimum=10)
    files = [file.absolute() for file in context.recordings]
    files = files or [inputs.write_long_wav(context.directory / "live.wav", duration_seconds // 60 + 2)]
    yield format_header("Places", "Daemon, % of a core", "One YAMNet loop, % of a core", "Ratio per place", "RSS, MB")
    for place_count in LIVE_PLACE_COUNTS:
        with ExitStack() as cleanup:
            sources = list(itertools.islice(itertools.cycle(files), place_count))
            pids = _start_live_processes(cleanup, context.directory / str(place_count), model_file, sources)
            usages_before = list(map(read_resource_usage, pids))
            time.sleep(duration_seconds)
            usages_after = list(map(read_resource_usage, pids))
        daemon_percent, yamnet_percent = (
            100 * (after.cpu_seconds - before.cpu_seconds) / duration_seconds
            for before, after in zip(usages_before, usages_after, strict=True)
        )
        yield format_row(
            place_count,
            f"{daemon_percent:.2f}",
            f"{yamnet_percent:.2f}",
            f"{daemon_percent / place_count / yamnet_percent:.1f}",
            f"{usages_after[0].resident_mb:.0f}",
        )


def _start_live_processes(cleanup: ExitStack, directory: Path, model_file: Path, sources: list[Path]) -> list[int]:
    """Return the process IDs of the daemon and of the YAMNet loop, once every place reports audio."""
    baseline = cleanup.enter_context(subprocess.Popen([*_BASELINE_COMMAND, "--live", model_file, sources[0]]))
    cleanup.callback(baseline.kill)
    broker = start_broker(cleanup, directory)
    subscriber = start_subscriber(cleanup, broker, "edgeguard/+/health")
    environment = {"EDGEGUARD_MODELS": str(model_file.parent)}
    daemon = start_daemon(cleanup, directory, format_mqtt(broker) + format_places(sources), environment)
    wait_until_hearing(subscriber, len(sources))
    time.sleep(_WARMUP_SECONDS)
    return [daemon.process.pid, baseline.pid]


def _fetch_yamnet() -> Path:
    return download.fetch_model(download.YAMNET, get_default_state_dir() / "models").absolute()
