"""Microphones for the real PortAudio: ALSA file devices, each fed through a FIFO in real time."""

import fcntl
import itertools
import os
import sys
import termios
import threading
import time
from collections import deque
from pathlib import Path

import numpy as np

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.sources.resampler import count_frames_per_step
from tools.testing.audio import resample_to_frames

DEVICE_RATE_HZ = 48_000
CHANNEL_COUNT = 2


class AlsaMicrophones:
    """`count` devices, whose names are in `names`. All play `samples` in a loop."""

    def __init__(self, directory: Path, samples: Float32Array, count: int = 1) -> None:
        self.names = [f"test_mic_{index}" for index in range(count)]
        config_path = directory / "asound.conf"
        definitions = "".join(_format_device(name, directory / name) for name in self.names)
        # PortAudio aborts unless ALSA defines dmix.
        config_path.write_text("pcm.dmix { type null }\n" + definitions)
        self.environment = {"ALSA_CONFIG_PATH": str(config_path)}
        self._loop_blocks = _split_into_blocks(samples)
        self._queued_blocks: list[deque[bytes]] = [deque() for _ in self.names]
        self._fifos = [_create_fifo(directory / name, 2 * len(self._loop_blocks[0])) for name in self.names]
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_blocks)
        self._thread.start()

    def play_once(self, index: int, samples: Float32Array) -> None:
        """Play `samples` on device `index` instead of the loop, and then resume the loop. Does not block."""
        self._queued_blocks[index].extend(_split_into_blocks(samples))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        for fifo in self._fifos:
            os.close(fifo)

    def _write_blocks(self) -> None:
        deadline = time.monotonic()
        for loop_block in itertools.cycle(self._loop_blocks):
            deadline += STEP_SECONDS
            if self._closing.wait(deadline - time.monotonic()):
                return
            for fifo, queued_blocks in zip(self._fifos, self._queued_blocks, strict=True):
                block = queued_blocks.popleft() if queued_blocks else loop_block
                # While nothing records, whole blocks are dropped. After a partial block, ALSA returns stale memory.
                if _count_unread_bytes(fifo) <= len(block):
                    os.write(fifo, block)


def _split_into_blocks(samples: Float32Array) -> list[bytes]:
    """Convert `samples` to the devices' format, in blocks of one step. The last block is dropped."""
    size = count_frames_per_step(DEVICE_RATE_HZ)
    frames = resample_to_frames(samples, DEVICE_RATE_HZ, CHANNEL_COUNT).astype(np.float32)
    return [frames[start : start + size].tobytes() for start in range(0, len(frames) - size, size)]


def _format_device(name: str, fifo: Path) -> str:
    return f'pcm.{name} {{ type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{fifo}"; format raw }}\n'


def _count_unread_bytes(fifo: int) -> int:
    return int.from_bytes(fcntl.ioctl(fifo, termios.FIONREAD, bytes(4)), sys.byteorder)


def _create_fifo(path: Path, capacity_bytes: int) -> int:
    os.mkfifo(path)
    fifo = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    fcntl.fcntl(fifo, fcntl.F_SETPIPE_SZ, capacity_bytes)
    return fifo
