"""Run a paper's experiments, and print their tables. An interrupted run resumes from its cached results."""

import argparse
import importlib
import logging
from pathlib import Path

from edgeguard.daemon.memory import keep_freed_memory
from edgeguard.errors import ModelError
from edgeguard.inference import download
from tools.reproductions import datasets, synthetic
from tools.reproductions.cache import ResultCache
from tools.reproductions.experiment import FULL, QUICK, SHORT, Experiment


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.reproductions", description=__doc__)
    parser.add_argument("paper", choices=("caption-fusion", "safe"))
    parser.add_argument("work_directory", type=Path, metavar="WORK", help="the directory for cached results and tables")
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--sounds", type=Path, metavar="DIR", help="a directory of clips with a manifest.csv")
    data.add_argument("--official", type=Path, nargs=2, metavar=("ESC50", "URBANSOUND8K"), help="the unpacked datasets")
    data.add_argument("--quick", action="store_true", help="run every step on a few synthetic clips, without YAMNet")
    parser.add_argument("--screams", type=Path, metavar="DIR", help="with --official: recordings of screams")
    parser.add_argument("--recordings", type=Path, metavar="DIR", help="long recordings in DIR/danger and DIR/harmless")
    parser.add_argument("--full", action="store_true", help="train for the full schedule, which takes hours")
    return parser


def _prepare_experiment(arguments: argparse.Namespace) -> Experiment:
    cache, model_directory = ResultCache(arguments.work_directory), arguments.work_directory / "models"
    if arguments.quick:
        clips = datasets.load_official_datasets(*synthetic.write_datasets(arguments.work_directory / "synthetic"))
        return Experiment(clips, cache, QUICK, model_directory, None, arguments.recordings)
    clips = (
        datasets.load_manifest_dataset(arguments.sounds)
        if arguments.sounds
        else datasets.load_official_datasets(*arguments.official, arguments.screams)
    )
    yamnet_path = download.fetch_model(download.YAMNET, model_directory)
    schedule = FULL if arguments.full else SHORT
    return Experiment(clips, cache, schedule, model_directory, yamnet_path, arguments.recordings)


def main(argv: list[str] | None = None) -> None:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.screams and not arguments.official:
        parser.error("--screams requires --official")
    if arguments.full and arguments.quick:
        parser.error("--full cannot be used with --quick")
    logging.basicConfig(format="%(message)s")
    download.log.setLevel(logging.INFO)
    keep_freed_memory()
    try:
        experiment, tables = _prepare_experiment(arguments), []
        paper = importlib.import_module(f"tools.reproductions.{arguments.paper.replace('-', '_')}")
        for table in paper.generate_tables(experiment):
            print(table, flush=True)
            tables.append(table)
        (arguments.work_directory / f"{arguments.paper}.md").write_text("\n".join(tables), encoding="utf-8")
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error.name} is missing. Run: pip install -r tools/reproductions/requirements.txt") from None
    except (ModelError, OSError) as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. Run the same command to resume.") from None


if __name__ == "__main__":
    main()
