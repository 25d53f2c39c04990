"""Records `released/` from a checkout of a release: python -m tests.formats.record_fixtures CHECKOUT

The committed fixtures are from commit 0caeb91. Never record them again to make a test pass.
"""

import shutil
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from edgeguard.sources.synthetic import synthesize_siren, synthesize_smoke_alarm
from tests.formats import scenario
from tests.formats.scenario import FIXTURE_DIRECTORY, LOUD_NOISE_ONLY, start_process, write_config, write_wav
from tools.testing.mosquitto import Mosquitto
from tools.testing.polling import wait_until
from tools.testing.video import write_video


@contextmanager
def start_broker(verdict=None):
    """Yield a temporary directory, a new broker and a recorder that is subscribed to it."""
    with tempfile.TemporaryDirectory() as name:
        broker = Mosquitto(Path(name, "broker")).start()
        try:
            with closing(scenario.MqttRecorder(broker.port, verdict)) as recorder:
                yield Path(name), broker, recorder
        finally:
            broker.stop()


def write_json(name, value):
    (FIXTURE_DIRECTORY / name).write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")


def write_messages(name, messages):
    """Write one line per distinct message."""
    lines = dict.fromkeys(msgspec.json.encode(message) + b"\n" for message in messages)
    (FIXTURE_DIRECTORY / name).write_bytes(b"".join(lines))


def record_worker_protocol(checkout):
    with start_broker() as (directory, broker, recorder):
        places = {"street": {"microphone": write_wav(directory / "street.wav", 2, synthesize_siren(6))}}
        config_path = write_config(directory, broker.port, places=places, second_opinion=scenario.SECOND_OPINION)
        with start_process(checkout, "run", "-c", config_path):
            request = wait_until(lambda: recorder.requests)[0].payload
        verdict = scenario.run_worker_scenario(checkout, directory, recorder, request)
    (FIXTURE_DIRECTORY / "request.msgpack").write_bytes(request)
    write_json("verdict.json", verdict)
    return verdict


def record_state(checkout):
    """Mark the hall's alert, override two rules, lose the broker among four more alerts, and kill the daemon."""
    with start_broker() as (directory, broker, recorder):
        places = {"hall": scenario.build_hall_place(directory)}
        config_path = write_config(directory, broker.port, places=places, clips="on")
        with start_process(checkout, "run", "-c", config_path):
            recorder.wait_for_payload("edgeguard/hall/alert_end")
        scenario.run_json_command(checkout, "marks", "add", "last", "-c", config_path)
        places |= {
            "cellar": {"microphone": write_wav(directory / "cellar.wav", 1, synthesize_smoke_alarm(cycles=20))},
            "garage": {"microphone": write_wav(directory / "garage.wav", 1, synthesize_siren(16))},
            "attic": {"microphone": write_wav(directory / "attic.wav", 14, synthesize_siren(5))},
            "shed": {"microphone": write_wav(directory / "shed.wav", 14, synthesize_smoke_alarm(cycles=20))},
            "yard": {"camera": str(FIXTURE_DIRECTORY / "wall.mp4"), **LOUD_NOISE_ONLY},
        }
        write_config(directory, broker.port, places=places)
        with start_process(checkout, "run", "-c", config_path) as daemon:
            for topic in ("hall/suppressed", "cellar/alert", "garage/alert"):
                recorder.wait_for_payload(f"edgeguard/{topic}")
            for name, payload in (("gunshot/threshold", "0.77"), ("dog_bark/enabled", "ON"), ("mute", "ON")):
                recorder.publish_message(f"edgeguard/hall/set/{name}", payload)
            recorder.wait_for_payload("edgeguard/hall/settings", lambda settings: settings["muted"])
            broker.stop()
            time.sleep(20)
            daemon.kill()
        shutil.copytree(directory / "state", FIXTURE_DIRECTORY / "state")
        for command in ("alerts", "marks"):
            rows = scenario.run_json_command(checkout, command, "--json", "-c", config_path)
            write_json(
                f"{command}.json", [row | {"clip": Path(row["clip"]).name} if row.get("clip") else row for row in rows]
            )


def main(checkout):
    shutil.rmtree(FIXTURE_DIRECTORY)
    FIXTURE_DIRECTORY.mkdir()
    frames = (np.full((48, 64, 3), 100 + index % 9, np.uint8) for index in range(300))
    write_video(FIXTURE_DIRECTORY / "wall.mp4", frames, rate=5)
    verdict = record_worker_protocol(checkout)
    record_state(checkout)
    with start_broker(verdict) as (directory, _, recorder):
        scenario.copy_released_state(directory)
        scenario.run_audio_scenario(checkout, directory, recorder)
        write_messages("audio_messages.jsonl", recorder.messages)
    with start_broker() as (directory, _, recorder):
        scenario.run_camera_scenario(checkout, directory, recorder)
        write_messages("camera_messages.jsonl", recorder.messages)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
