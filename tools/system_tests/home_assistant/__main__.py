"""Check edgeguard's MQTT payloads and the blueprints against a real Home Assistant core and Mosquitto.

Run it in an environment that has Home Assistant, as docs/development/testing.md shows:

    python -m tools.system_tests.home_assistant
"""

import asyncio
import logging
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from homeassistant import const

from tools.system_tests.home_assistant import automations, entities
from tools.system_tests.home_assistant.harness import PLACE, FastForwardLoop, HomeAssistantHarness
from tools.system_tests.home_assistant.instance import create_home_assistant
from tools.testing.mosquitto import Mosquitto, Subscriber

# Each check starts from the state in which the previous one left Home Assistant.
CHECKS = (
    entities.check_controls,
    entities.check_alert_entities,
    entities.check_health_entities,
    entities.check_camera_entities,
    entities.check_split_discovery,
    automations.check_blueprint_notifications,
    automations.check_alarm_notification_and_lights,
    automations.check_blueprint_faults,
    automations.check_released_automations,
    entities.check_place_removal,
)


class WarningCollector(logging.Handler):
    """Home Assistant drops a payload that fails its schema, and reports that only in its log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []
        self.expected_substrings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{record.name}: {self.format(record)}"
        if not any(substring in line for substring in self.expected_substrings):
            self.lines.append(line)


async def run_checks(
    config_directory: Path, broker_port: int, client: Subscriber, expected_warnings: list[str]
) -> None:
    hass = await create_home_assistant(config_directory, broker_port)
    await hass.async_start()
    try:
        harness = HomeAssistantHarness(hass, client, expected_warnings)
        for check in CHECKS:
            await check(harness)
    finally:
        await hass.async_stop()


def main() -> int:
    print(f"Home Assistant {const.__version__}")
    logging.getLogger("homeassistant").addHandler(warnings := WarningCollector())
    with ExitStack() as cleanup:
        cleanup.callback(lambda: print(*(f"FAIL {line}\n" for line in warnings.lines), sep="", end=""))
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        broker = Mosquitto(directory / "broker").start()
        cleanup.callback(broker.stop)
        client = cleanup.enter_context(closing(Subscriber(broker.port, f"edgeguard/{PLACE.slug}/set/#")))
        checks = run_checks(directory, broker.port, client, warnings.expected_substrings)
        asyncio.run(checks, loop_factory=FastForwardLoop)
    return 1 if warnings.lines else 0


if __name__ == "__main__":
    sys.exit(main())
