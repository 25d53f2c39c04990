"""Play smoke alarms around outages of the broker and of Home Assistant, and count the phone's notifications."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from tools.system_tests.fault_injection.site import CYCLE_SECONDS, PLACE_COUNT, Programs, Site
from tools.testing.polling import wait_until

Target = Literal["broker", "home_assistant", "both"]
Phase = Literal["before", "during", "recovery", "after"]
"""These start, in turn, ahead of the outage, at the stop, at the restart, and at Home Assistant's birth message."""

PHASES: tuple[Phase, ...] = get_args(Phase)

# An alert ends 10 s after its sound. A place that played again sooner would extend it, and raise no new alert.
_ALERT_HOLD_SECONDS = 13.0
# The alert comes in the second cycle of the alarm.
_DETECTION_SECONDS = 5.0
_DETECTION_TIMEOUT_SECONDS = 60.0
# Counted from the end of an outage's last alert.
_NOTIFICATION_TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True)
class Alarm:
    phase: Phase
    delay_seconds: float
    """The time from the start of `phase` to the start of the sound."""
    cycle_count: int


@dataclass(frozen=True)
class Outage:
    target: Target
    signal_number: signal.Signals
    lead_seconds: float
    """The time from the alert of the "before" alarm to the start of the outage."""
    duration_seconds: float
    startup_seconds: float
    """The time for which a restarted Home Assistant is connected with no automation armed."""
    alarms: tuple[Alarm, ...]
    """One for each phase. Each plays in a place of its own."""


@dataclass(frozen=True)
class AlarmResult:
    outage: Outage
    alarm: Alarm
    alert_ids: list[str]
    """The alerts that the daemon raised for `alarm`."""
    missed_ids: list[str]
    """Those with no notification in time. One that a later outage causes to be sent again stays missed."""


@dataclass(frozen=True)
class OutageReport:
    results: list[AlarmResult]
    notification_counts: Counter[str]
    """By alert id."""

    @property
    def passed(self) -> bool:
        return all(result.alert_ids and not result.missed_ids for result in self.results)

    def format_table(self) -> str:
        lines = ["| Stopped | Outages | Alarms | Undetected | Alerts | Missed | Duplicates |", "|---" * 7 + "|"]
        for target, signal_number in sorted({(r.outage.target, r.outage.signal_number) for r in self.results}):
            results = [r for r in self.results if (r.outage.target, r.outage.signal_number) == (target, signal_number)]
            lines.append(self._format_row(f"{target}, {signal_number.name}", results))
        return "\n".join([*lines, self._format_row("all", self.results)])

    def _format_row(self, title: str, results: list[AlarmResult]) -> str:
        alert_ids = [alert_id for result in results for alert_id in result.alert_ids]
        cells = (
            title,
            len(results) // PLACE_COUNT,
            len(results),
            sum(not result.alert_ids for result in results),
            len(alert_ids),
            sum(len(result.missed_ids) for result in results),
            sum(max(0, self.notification_counts[alert_id] - 1) for alert_id in alert_ids),
        )
        return f"| {' | '.join(map(str, cells))} |"


def plan_outages(counts: dict[Target, int], seed: int) -> list[Outage]:
    """Return `counts[target]` outages of each target in random order, alternately by SIGTERM and by SIGKILL."""
    rng = random.Random(seed)
    outages = [
        _plan_outage(target, (signal.SIGTERM, signal.SIGKILL)[index % 2], rng)
        for target, count in counts.items()
        for index in range(count)
    ]
    rng.shuffle(outages)
    return outages


def _plan_outage(target: Target, signal_number: signal.Signals, rng: random.Random) -> Outage:
    # From a quick restart to an outage that contains a whole alert, from its start to its end.
    duration_seconds = rng.choice((1, 4, 8, 15, 25, 35)) * rng.uniform(0.8, 1.2)
    startup_seconds = 0.0 if target == "broker" else rng.uniform(0, 12)
    # Home Assistant retries every 10 s, and publishes its birth message 5.5 s after it has connected and started.
    recovery_seconds = 15.5 if target == "broker" else startup_seconds + 5.5
    alarms = (
        Alarm("before", 0.0, rng.choice((2, 3, 6))),
        Alarm("during", duration_seconds * rng.random() ** 2, rng.choice((2, 2, 3, 8))),
        Alarm("recovery", rng.uniform(0, recovery_seconds - _DETECTION_SECONDS), rng.choice((2, 3, 4))),
        Alarm("after", rng.uniform(0, 3), 2),
    )
    return Outage(target, signal_number, rng.choice((0, 0, 0.1, 1, 5)), duration_seconds, startup_seconds, alarms)


def run_outages(directory: Path, programs: Programs, outages: list[Outage], site_count: int) -> OutageReport:
    """Divide `outages` among `site_count` sites, which run concurrently.

    Four sites cover a broker with and without persistence, each with and without a second subscriber.
    """

    def run_site(index: int) -> OutageReport:
        site = Site(directory / f"site{index}", programs, bool(index & 1), extra_subscriber=bool(index & 2))
        with closing(site):
            results = [result for outage in outages[index::site_count] for result in _run_outage(site, outage)]
        return OutageReport(results, _count_notifications(site))

    with ThreadPoolExecutor(site_count) as executor:
        reports = list(executor.map(run_site, range(site_count)))
    return OutageReport(
        [result for report in reports for result in report.results],
        sum((report.notification_counts for report in reports), Counter()),
    )


def _run_outage(site: Site, outage: Outage) -> list[AlarmResult]:
    previous_counts = [len(site.get_smoke_alerts(index)) for index in range(PLACE_COUNT)]
    sound_end_times: list[float] = []

    def get_new_alerts(place_index: int) -> list[dict[str, Any]]:
        return site.get_smoke_alerts(place_index)[previous_counts[place_index] :]

    def find_missed_ids(place_index: int) -> list[str]:
        notification_counts = _count_notifications(site)
        return [alert["id"] for alert in get_new_alerts(place_index) if not notification_counts[alert["id"]]]

    def schedule_alarm(phase: Phase) -> None:
        index = PHASES.index(phase)
        alarm = outage.alarms[index]
        threading.Timer(alarm.delay_seconds, site.play_smoke_alarm, (index, alarm.cycle_count)).start()
        sound_end_times.append(time.monotonic() + alarm.delay_seconds + alarm.cycle_count * CYCLE_SECONDS)

    site.log_event(repr(outage))
    schedule_alarm("before")
    with suppress(TimeoutError):
        wait_until(lambda: get_new_alerts(0), "the first alert", _DETECTION_TIMEOUT_SECONDS)
    time.sleep(outage.lead_seconds)
    schedule_alarm("during")
    birth_count = _interrupt_service(site, outage)
    schedule_alarm("recovery")
    site.wait_for_birth(birth_count)
    site.log_event("Home Assistant published its birth message")
    schedule_alarm("after")
    _sleep_until(max(sound_end_times) + _ALERT_HOLD_SECONDS)
    with suppress(TimeoutError):
        wait_until(lambda: all(map(get_new_alerts, range(PLACE_COUNT))), "every alert", _DETECTION_TIMEOUT_SECONDS)
    with suppress(TimeoutError):
        wait_until(
            lambda: not any(map(find_missed_ids, range(PLACE_COUNT))),
            "every notification",
            _NOTIFICATION_TIMEOUT_SECONDS,
        )
    results = [
        AlarmResult(outage, alarm, [alert["id"] for alert in get_new_alerts(index)], find_missed_ids(index))
        for index, alarm in enumerate(outage.alarms)
    ]
    _print_results(site, outage, results)
    return results


def _interrupt_service(site: Site, outage: Outage) -> int:
    """Stop the target, and start it after `duration_seconds`. Return the birth count from before the start."""
    site.log_event(f"stopping {outage.target} with {outage.signal_number.name}")
    restart_time = time.monotonic() + outage.duration_seconds
    if outage.target != "broker":
        site.stop_home_assistant(outage.signal_number)
    if outage.target != "home_assistant":
        site.stop_broker(outage.signal_number)
    _sleep_until(restart_time)
    birth_count = site.birth_count
    site.log_event(f"starting {outage.target}")
    if outage.target != "home_assistant":
        site.start_broker()
    if outage.target != "broker":
        site.start_home_assistant(outage.startup_seconds)
    return birth_count


def _sleep_until(monotonic_seconds: float) -> None:
    time.sleep(max(0.0, monotonic_seconds - time.monotonic()))


def _count_notifications(site: Site) -> Counter[str]:
    """Return the number of notifications by alert id. The blueprint puts the id in the tag."""
    return Counter(notification["data"]["tag"].removeprefix("edgeguard-") for notification in site.notifications)


def _print_results(site: Site, outage: Outage, results: list[AlarmResult]) -> None:
    failures = [f"{result.alarm.phase}: UNDETECTED" for result in results if not result.alert_ids]
    failures += [f"{result.alarm.phase}: MISSED {alert_id}" for result in results for alert_id in result.missed_ids]
    summary = f"{outage.target}, {outage.signal_number.name}, {outage.duration_seconds:.0f} s"
    line = f"{'FAIL' if failures else 'ok  '} {'; '.join([summary, *failures])}"
    site.log_event(line)
    print(line, flush=True)
