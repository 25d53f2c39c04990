"""Check that no alert is lost when the daemon or one of its peers stops. See docs/development/testing.md."""

import argparse
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tools.system_tests.fault_injection import daemon_kills, outages, webhook_outages
from tools.system_tests.fault_injection.site import Programs

REPOSITORY_ROOT = Path(__file__).resolve().parents[3]
BLUEPRINT_AUTOMATIONS = REPOSITORY_ROOT / "tools/system_tests/home_assistant/blueprint-automations.yaml"


def run_kill_scenario(arguments: argparse.Namespace, directory: Path) -> bool:
    report = arguments.run_rounds(directory, arguments.rounds, arguments.seed)
    print(report)
    return report.passed


def run_outage_scenario(arguments: argparse.Namespace, directory: Path) -> bool:
    programs = Programs(
        arguments.checkout.resolve(), arguments.home_assistant_python, arguments.automations, arguments.broker_setting
    )
    plan = outages.plan_outages(
        {"broker": arguments.broker_outages, "home_assistant": arguments.restarts, "both": arguments.reboots},
        arguments.seed,
    )
    report = outages.run_outages(directory, programs, plan, arguments.sites)
    print(report.format_table())
    return report.passed


def build_parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--seed", type=int, default=0)
    common.add_argument("--output-directory", type=Path, help="a new directory in which to keep the logs and state")
    parser = argparse.ArgumentParser(prog="python -m tools.system_tests.fault_injection", description=__doc__)
    scenarios = parser.add_subparsers(required=True)
    settings = {"parents": [common], "formatter_class": argparse.ArgumentDefaultsHelpFormatter}

    for name, module, run_rounds in (
        ("kills", daemon_kills, daemon_kills.run_daemon_kills),
        ("webhook", webhook_outages, webhook_outages.run_webhook_outages),
    ):
        kill_parser = scenarios.add_parser(name, help=module.__doc__, **settings)
        kill_parser.set_defaults(run_scenario=run_kill_scenario, run_rounds=run_rounds)
        kill_parser.add_argument("--rounds", type=int, default=100, help=f"of {daemon_kills.PLACE_COUNT} alerts each")

    outage_parser = scenarios.add_parser("outages", help=outages.__doc__, **settings)
    outage_parser.set_defaults(run_scenario=run_outage_scenario)
    add_argument = outage_parser.add_argument
    add_argument("home_assistant_python", type=Path, help="the Python of an environment that has Home Assistant")
    add_argument("--broker-outages", type=int, default=30, help="outages of the broker alone")
    add_argument("--restarts", type=int, default=10, help="restarts of Home Assistant alone")
    add_argument("--reboots", type=int, default=8, help="outages of both, as when their host reboots")
    add_argument("--sites", type=int, default=4, help="independent installations that run concurrently")
    add_argument("--checkout", type=Path, default=REPOSITORY_ROOT, help="the edgeguard checkout to test")
    add_argument("--automations", type=Path, default=BLUEPRINT_AUTOMATIONS, help="Home Assistant's automations.yaml")
    add_argument("--broker-setting", action="append", default=[], help="an additional line for mosquitto.conf")
    return parser


def main() -> int:
    arguments = build_parser().parse_args()
    with (
        nullcontext(arguments.output_directory) if arguments.output_directory else tempfile.TemporaryDirectory() as path
    ):
        return 0 if arguments.run_scenario(arguments, Path(path).resolve()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
