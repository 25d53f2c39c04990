import os
import subprocess
import sys
from contextlib import suppress

from edgeguard.sinks.console import ConsoleSink
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.polling import wait_until
from tools.testing.process import EDGEGUARD_COMMAND


def create_full_pipe():
    read_descriptor, write_descriptor = os.pipe2(os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(write_descriptor, bytes(4096))
    os.set_blocking(write_descriptor, True)
    return read_descriptor, write_descriptor


def test_unread_log_pipe_delays_no_alert(tmp_path, broker, mqtt_subscriber, write_config, exit_stack):
    read_descriptor, write_descriptor = create_full_pipe()
    for descriptor in (read_descriptor, write_descriptor):
        exit_stack.callback(os.close, descriptor)
    places = f"places: {{hall: {{microphone: {write_audio_file(tmp_path / 'a.wav', generate_noise_burst(60))}}}}}\n"
    config_path = write_config(f"{ONLY_LOUD_NOISE}{places}mqtt: {{host: 127.0.0.1, port: {broker.port}}}")
    daemon = exit_stack.enter_context(
        subprocess.Popen(
            [*EDGEGUARD_COMMAND, "run", "-c", config_path], stdout=write_descriptor, stderr=write_descriptor
        )
    )
    exit_stack.callback(daemon.kill)
    assert mqtt_subscriber.wait_for_json("edgeguard/hall/alert")["label"] == "loud_noise"


def test_unread_stdout_pipe_delays_no_alert_and_is_used_once_read(
    daemon_harness, mqtt_subscriber, exit_stack, caplog, monkeypatch
):
    read_descriptor, write_descriptor = create_full_pipe()
    monkeypatch.setattr(sys, "stdout", exit_stack.enter_context(os.fdopen(write_descriptor, "w")))
    pipe = exit_stack.enter_context(os.fdopen(read_descriptor, "rb", buffering=0))
    daemon_harness.console = ConsoleSink(use_json=True)
    daemon_harness.start()
    for end_count in (1, 2):
        daemon_harness.play_audio(build_scene(0.6, generate_noise_burst(), 12))
        wait_until(
            lambda end_count=end_count: len(mqtt_subscriber.get_json_payloads("edgeguard/hall/alert_end")) == end_count
        )
    assert wait_until(lambda: caplog.text.count("nothing reads")) == 1
    pipe.read()
    daemon_harness.play_audio(build_scene(0.6, generate_noise_burst(), 12))
    assert b"loud_noise" in wait_until(pipe.read)
