"""Run Home Assistant until SIGTERM, and print each notification that it sends to the phone as a line of JSON."""

import argparse
import asyncio
import json
import logging
import time
from pathlib import Path

from homeassistant import const, core

from tools.system_tests.home_assistant.instance import create_home_assistant, load_automations, register_mock_services

log = logging.getLogger("homeassistant.test_server")


def print_notification(call: core.ServiceCall) -> None:
    print(json.dumps({"unix_seconds": time.time(), **call.data}), flush=True)


async def run_server(arguments: argparse.Namespace) -> int:
    log.info("Home Assistant version %s", const.__version__)
    hass = await create_home_assistant(arguments.config_directory, arguments.broker_port)
    register_mock_services(hass, on_notify=print_notification, on_light_on=lambda _: None)
    await load_automations(hass, arguments.automations_file)
    log.info("MQTT is set up")
    await asyncio.sleep(arguments.startup_seconds)
    return await hass.async_run()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config_directory", type=Path)
    parser.add_argument("broker_port", type=int)
    parser.add_argument("automations_file", type=Path)
    parser.add_argument(
        "startup_seconds",
        type=float,
        help="the time that other integrations would take to load: MQTT is connected, but no automation is armed",
    )
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("homeassistant.components.automation").setLevel(logging.WARNING)
    return asyncio.run(run_server(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
