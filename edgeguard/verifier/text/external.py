"""Runs `worker.captioner` as a subprocess. It reads one line of base64 WAV per request, and writes a line of text."""

import base64
import io
import subprocess
import time
import wave
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.errors import ModelError
from edgeguard.schemas.verification import sanitize_text

STARTUP_TIMEOUT_SECONDS = 300.0
"""The timeout of the first caption, for which the subprocess may have to load or download a model."""
CAPTION_TIMEOUT_SECONDS = 5.0
RESTART_DELAY_SECONDS = 5.0

_MAX_LINE_BYTES = 4096


class ExternalCaptioner:
    """Restarts the subprocess if it exits or hangs."""

    def __init__(self, command: Sequence[str]) -> None:
        """Start `command`, and raise ModelError unless it returns a caption for one second of silence."""
        self._command = command
        self._start_process()
        self._request_caption(np.zeros(SAMPLE_RATE_HZ, np.float32), STARTUP_TIMEOUT_SECONDS)

    def generate_caption(self, samples: Float32Array) -> str:
        """Return the caption of `samples`, or raise ModelError. Blocks for at most CAPTION_TIMEOUT_SECONDS."""
        elapsed_seconds = time.monotonic() - self._requested_at
        if not self._response.done() and elapsed_seconds < STARTUP_TIMEOUT_SECONDS:
            raise ModelError("worker.captioner is still processing an earlier request")
        if not self._response.done() or not self._response.result():
            if elapsed_seconds < RESTART_DELAY_SECONDS:
                raise ModelError("worker.captioner has failed, and will be restarted")
            self._stop_process()
            self._start_process()
        return self._request_caption(samples, CAPTION_TIMEOUT_SECONDS)

    def _start_process(self) -> None:
        try:
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise ModelError(f"cannot start the captioner: {error.strerror}. Check worker.captioner") from None
        self._stop_process = weakref.finalize(self, _kill_process, self._process)

    def _request_caption(self, samples: Float32Array, timeout_seconds: float) -> str:
        self._requested_at = time.monotonic()
        self._response: Future[str] = Future()
        # On a separate thread, because the write blocks indefinitely if the subprocess stops reading.
        arguments = [self._process, _encode_wav_line(samples), self._response]
        Thread(target=_exchange_lines, args=arguments, name="captioner", daemon=True).start()
        try:
            caption = self._response.result(timeout_seconds)
        except TimeoutError:
            raise ModelError(f"worker.captioner timed out after {timeout_seconds:g} seconds") from None
        if not caption:
            raise ModelError(
                f"the captioner exited, or wrote a line that is empty or longer than {_MAX_LINE_BYTES} bytes. "
                "Check worker.captioner"
            )
        return caption


def _exchange_lines(process: "subprocess.Popen[bytes]", input_line: bytes, response: Future[str]) -> None:
    """Write `input_line` to `process`, and set `response` to its next output line, or to "" on failure."""
    assert process.stdin and process.stdout
    output_line = b""
    with suppress(OSError, ValueError):
        process.stdin.write(input_line)
        process.stdin.flush()
        output_line = process.stdout.readline(_MAX_LINE_BYTES)
    response.set_result(sanitize_text(output_line.decode(errors="replace")) if output_line.endswith(b"\n") else "")


def _encode_wav_line(samples: Float32Array) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as wav_file:
        wav_file.setparams((1, 2, SAMPLE_RATE_HZ, len(samples), "NONE", ""))
        wav_file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return base64.b64encode(buffer.getvalue()) + b"\n"


def _kill_process(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
