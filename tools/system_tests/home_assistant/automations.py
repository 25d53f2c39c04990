"""Checks of the blueprints in config/blueprints, and of the automations that release 0.1.0 had instead."""

from pathlib import Path

from msgspec.structs import replace

from edgeguard import labels
from edgeguard.mqtt.entities import OFF_DELAY_SECONDS
from edgeguard.mqtt.health_publisher import STOPPED_AUDIO_HEALTH
from edgeguard.mqtt.messages import build_alert_message
from edgeguard.schemas.alerts import Alert
from edgeguard.schemas.commands import AcknowledgeAlert
from tools.system_tests.home_assistant.harness import (
    FAILED_AUDIO,
    GOOD_AUDIO,
    HomeAssistantHarness,
    build_alert,
    build_health,
    build_status,
    wait_for_condition,
)
from tools.system_tests.home_assistant.instance import load_automations


async def _load_file(harness: HomeAssistantHarness, file_name: str) -> None:
    automation_count = await load_automations(harness.hass, Path(__file__).with_name(file_name))
    await wait_for_condition(
        f"the {automation_count} automations in {file_name} are valid",
        lambda: [state.state for state in harness.hass.states.async_all("automation")].count("on") == automation_count,
    )
    # Home Assistant debounces new subscriptions before it sends them.
    await harness.advance_time(5)


async def _publish_alert(harness: HomeAssistantHarness, alert: Alert) -> dict:
    """Return the data of the notification that `alert` causes, once it is acknowledged."""
    command_count = len(harness.get_commands())
    harness.notifications.clear()
    await harness.publish(build_alert_message(alert))
    await wait_for_condition(
        f"{alert.label} is notified and acknowledged",
        lambda: harness.notifications and AcknowledgeAlert(alert.id) in harness.get_commands()[command_count:],
    )
    return harness.notifications[-1].data


def _overrides_do_not_disturb(notification: dict) -> bool:
    options = notification["data"]
    return options["channel"] == "alarm_stream" and options["push"]["sound"]["critical"] == 1


async def check_blueprint_notifications(harness: HomeAssistantHarness) -> None:
    await _load_file(harness, "blueprint-automations.yaml")
    bark = await _publish_alert(harness, replace(build_alert("dog_bark"), place_name="{{ 1 + 1 }}"))
    await wait_for_condition("  its title is text", lambda: bark["title"] == "{{ 1 + 1 }}: Dog bark")
    await wait_for_condition(
        "  it does not override Do Not Disturb",
        lambda: (
            (bark["data"]["push"], bark["data"]["channel"]) == ({"interruption-level": "active"}, "edgeguard normal")
        ),
    )
    glass = await _publish_alert(harness, build_alert("glass_breaking", is_late=True))
    await wait_for_condition("  it says that it is late", lambda: glass["message"].startswith("Delayed. Detected on"))
    await wait_for_condition(
        "  it is time-sensitive", lambda: glass["data"]["push"] == {"interruption-level": "time-sensitive"}
    )
    await harness.advance_time(5)
    await wait_for_condition("neither flashes a light", lambda: not harness.light_on_calls)
    released_alert = replace(build_alert("co_alarm", is_late=True), priority=None, title=None, place_name=None)
    for alert in (released_alert, replace(build_alert("siren", is_late=True), priority="critical")):
        notification = await _publish_alert(harness, alert)
        await wait_for_condition("  it overrides Do Not Disturb", lambda n=notification: _overrides_do_not_disturb(n))


async def check_alarm_notification_and_lights(harness: HomeAssistantHarness) -> None:
    flashes = harness.light_on_calls
    flashes.clear()
    test_notification = await _publish_alert(harness, build_alert(labels.TEST))
    await wait_for_condition("  it overrides Do Not Disturb", lambda: _overrides_do_not_disturb(test_notification))
    await harness.advance_time(60)
    await wait_for_condition("  it flashes the lights 15 times", lambda: len(flashes) == 15)

    smoke_notification = await _publish_alert(harness, build_alert("smoke_alarm"))
    await wait_for_condition("  it overrides Do Not Disturb", lambda: _overrides_do_not_disturb(smoke_notification))
    for _ in range(8):
        await harness.turn_sensors_on("smoke_alarm")
        await harness.advance_time(10)
    await wait_for_condition("  it flashes the lights while it sounds", lambda: len(flashes) > 40)
    await harness.advance_time(OFF_DELAY_SECONDS + 10)
    flash_count = len(flashes)
    await harness.advance_time(10)
    await wait_for_condition("  the flashing then stops", lambda: len(flashes) == flash_count)


async def check_blueprint_faults(harness: HomeAssistantHarness) -> None:
    online, offline = build_status(True), build_status(False)
    stopped, failed, recovered = map(build_health, (STOPPED_AUDIO_HEALTH, FAILED_AUDIO, GOOD_AUDIO))
    restart_steps = [(stopped, "on", 1), (offline, "unavailable", 18), (online, "on", 3), (recovered, "off", 40)]
    await _check_steps(harness, "a restart causes no warning", restart_steps, [])
    fault_steps = [(failed, "on", 17), (recovered, "off", 1)]
    await _check_steps(harness, "no audio is told after 15 s", fault_steps, ["the microphone stopped.", "is over."])
    await _check_steps(
        harness, "a lost device is told after 30 s", [(offline, "unavailable", 33)], ["does not answer."]
    )
    harness.notifications.clear()
    await harness.hass.services.async_call(
        "automation",
        "trigger",
        {"entity_id": "automation.automation_0", "variables": {"trigger": {"id": "reminder"}}},
    )
    await harness.advance_time(33)
    await wait_for_condition("a reminder repeats that", lambda: len(harness.notifications) == 1)
    await _check_steps(harness, "its return is told", [(online, "off", 1)], ["is over."])


async def check_released_automations(harness: HomeAssistantHarness) -> None:
    await _load_file(harness, "released-automations.yaml")
    await check_alarm_notification_and_lights(harness)
    steps = [(build_health(FAILED_AUDIO), "on", 125), (build_health(GOOD_AUDIO), "off", 1)]
    await _check_steps(harness, "two minutes with no audio cause a warning", steps, ["the microphone stopped."])


async def _check_steps(harness: HomeAssistantHarness, description: str, steps: list, expected_endings: list) -> None:
    """Each step is a message, the state of `cannot_hear` that results, and the seconds for which it lasts."""
    harness.notifications.clear()
    for message, expected_state, seconds in steps:
        await harness.publish(message)
        await harness.assert_states(f"  cannot_hear is {expected_state}", cannot_hear=expected_state)
        await harness.advance_time(seconds)
    texts = [notification.data["message"] for notification in harness.notifications]
    is_expected = len(texts) == len(expected_endings) and all(map(str.endswith, texts, expected_endings))
    await wait_for_condition(description, lambda: is_expected)
