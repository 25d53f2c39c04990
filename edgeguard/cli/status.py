"""`edgeguard status`: reports whether the running daemon can hear and deliver alerts."""

from argparse import Namespace

import msgspec

from edgeguard.config.state_settings import read_state_settings
from edgeguard.daemon.control_client import SOCKET_NAME, send_request
from edgeguard.monitoring.report import STATUS_REQUEST, WORKER_SOCKET_NAME, StatusReport

_STATE_PREFIXES = {"ok": "ok  ", "warning": "warn", "failed": "FAIL"}


def main(arguments: Namespace) -> int:
    state_dir = read_state_settings(arguments.config).state_dir
    socket_name = WORKER_SOCKET_NAME if arguments.worker else SOCKET_NAME
    report = send_request(state_dir, STATUS_REQUEST, StatusReport, socket_name=socket_name)
    if arguments.json:
        print(msgspec.json.encode(report).decode())
    else:
        _print_report(report)
    return 0 if (report.is_live if arguments.liveness else report.is_healthy) else 1


def _print_report(report: StatusReport) -> None:
    for check in report.checks:
        print(f"{_STATE_PREFIXES[check.state]} {check.kind} {check.name}: {check.message}")
    if not report.checks:
        print("FAIL the daemon is still starting")
    elif not any(check.kind in ("destination", "worker") for check in report.checks):
        print("note no broker or notification URL is configured, so alerts do not leave this device")
    print(f"edgeguard {report.version} is running, {'and is' if report.is_healthy else 'but is NOT'} healthy.")
