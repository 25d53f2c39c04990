"""Tunes glibc's allocator: for throughput in a scan, and for low resident memory in the daemon."""

import ctypes
import mmap
import threading
import time
from contextlib import suppress

TRIM_INTERVAL_SECONDS = 5.0

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Stop glibc from unmapping each block's arrays and faulting them in again, which takes 20% of the CPU time."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def limit_heap_growth() -> None:
    """Use one arena, and trim it periodically, for the rest of the process's life."""
    libc = ctypes.CDLL(None)
    # By default each thread gets its own arena, and cannot reuse the memory that another has freed.
    libc.mallopt(_M_ARENA_MAX, 1)
    threading.Thread(target=_trim_periodically, args=[libc], name="memory", daemon=True).start()


def _trim_periodically(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(TRIM_INTERVAL_SECONDS)
        # By itself, glibc releases only the top of the heap. A late import or a backlog leaves free pages below it.
        libc.malloc_trim(0)


def release_model_pages() -> None:
    """Evict the mapped model files. LiteRT uses a repacked copy of the weights, and any page it needs is read again."""
    with suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        for line in mappings.readlines():
            if line.endswith(b".tflite\n"):
                start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
