"""From a microphone and files, through `edgeguard run`, to `mosquitto_sub`."""

import json
import subprocess
from contextlib import closing

from tests.support.events import SYNTHESIZERS
from tools.testing.alsa import AlsaMicrophones
from tools.testing.audio import build_scene, write_audio_file
from tools.testing.polling import wait_until


def test_each_default_sound_reaches_the_broker_with_its_label(tmp_path, broker, run_daemon, exit_stack):
    sounds = {label: build_scene(2, synthesize(), 2) for label, synthesize in SYNTHESIZERS.items()}
    sources = {label: write_audio_file(tmp_path / f"{label}.wav", samples) for label, samples in sounds.items()}
    microphones = exit_stack.enter_context(closing(AlsaMicrophones(tmp_path, sounds["smoke_alarm"])))
    sources["smoke_alarm"] = microphones.names[0]

    output_path = tmp_path / "received"
    command = f"mosquitto_sub -h 127.0.0.1 -p {broker.port} -i subscriber -t edgeguard/+/alert".split()
    subscriber = exit_stack.enter_context(
        subprocess.Popen(command, stdout=exit_stack.enter_context(output_path.open("w")))
    )
    exit_stack.callback(subscriber.terminate)
    wait_until(lambda: "as subscriber" in (broker.directory / "mosquitto.log").read_text())

    places = "".join(f"  {label}: {{microphone: {source}}}\n" for label, source in sources.items())
    daemon = run_daemon(f"mqtt: {{host: 127.0.0.1, port: {broker.port}}}\nplaces:\n{places}", **microphones.environment)

    def get_places_with_correct_label():
        alerts = map(json.loads, output_path.read_text().split("\n")[:-1])
        return {alert["place"] for alert in alerts if alert["label"] == alert["place"]}

    wait_until(lambda: get_places_with_correct_label() == sounds.keys(), "an alert from each place")
    assert daemon.stop() == 0
