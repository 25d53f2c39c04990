import sys
from contextlib import suppress

import numpy as np
import pytest

from edgeguard.errors import ModelError
from edgeguard.verifier.text import external
from edgeguard.verifier.text.external import ExternalCaptioner
from tools.testing.polling import wait_until

# The sample count of a request selects the fault that the program injects.
EXIT, HANG, ENDLESS_LINE, LATE_RESPONSE = range(1, 5)
PROGRAM = f"""
import base64, io, sys, time, wave
for line in sys.stdin.buffer:
    wav_file = wave.open(io.BytesIO(base64.b64decode(line)))
    sample_count = wav_file.getnframes()
    if sample_count == {EXIT}: sys.exit(1)
    if sample_count == {HANG}: time.sleep(600)
    if sample_count == {LATE_RESPONSE}: time.sleep(1)
    while sample_count == {ENDLESS_LINE}: sys.stdout.write("la")
    print(sample_count, "samples at", wav_file.getframerate(), *sys.argv[1:], flush=True)
"""


def caption_silence(captioner, sample_count):
    return captioner.generate_caption(np.zeros(sample_count, np.float32))


def test_external_captioner_receives_wav_and_unexpanded_arguments():
    captioner = ExternalCaptioner([sys.executable, "-c", PROGRAM, "$HOME;"])
    for sample_count in (80_000, 9):
        assert caption_silence(captioner, sample_count) == f"{sample_count} samples at 16000 $HOME;"


@pytest.mark.parametrize("fault", [EXIT, HANG, ENDLESS_LINE, LATE_RESPONSE])
def test_external_captioner_after_fault_returns_caption_of_next_request(fault, monkeypatch):
    captioner = ExternalCaptioner([sys.executable, "-c", PROGRAM])
    monkeypatch.setattr(external, "CAPTION_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(external, "STARTUP_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(external, "RESTART_DELAY_SECONDS", 0.1)
    with pytest.raises(ModelError):
        caption_silence(captioner, fault)

    def try_next_caption():
        with suppress(ModelError):
            return caption_silence(captioner, 100)

    assert wait_until(try_next_caption) == "100 samples at 16000"


@pytest.mark.parametrize("command", [["/no/such/program"], [sys.executable, "-c", ""]])
def test_external_captioner_with_unusable_command_fails_at_startup(command):
    with pytest.raises(ModelError, match=r"Check worker\.captioner"):
        ExternalCaptioner(command)
