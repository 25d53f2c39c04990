"""A minimal program that runs YAMNet: one thread, and windows that do not overlap, as in Frigate.

python yamnet_baseline.py [--live] MODEL WAV...

With --live, it reads each window when a microphone would deliver it.
"""

import os
import sys
import time
import wave

WINDOW_SAMPLES = 15_600


def main(model_file: str, *files: str, is_live: bool = False) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_file, num_threads=1)
    interpreter.allocate_tensors()
    [input_details], [output_details] = interpreter.get_input_details(), interpreter.get_output_details()
    due_time = time.monotonic()
    for file in files:
        with wave.open(file) as reader:
            if reader.getparams()[:3] != (1, 2, 16_000):
                sys.exit(f"{file} must be 16 kHz, mono and 16-bit.")
            while len(window := np.frombuffer(reader.readframes(WINDOW_SAMPLES), "<i2")) == WINDOW_SAMPLES:
                if is_live:
                    due_time += WINDOW_SAMPLES / 16_000
                    time.sleep(max(0.0, due_time - time.monotonic()))
                interpreter.set_tensor(input_details["index"], window * np.float32(2**-15))
                interpreter.invoke()
                interpreter.get_tensor(output_details["index"])


if __name__ == "__main__":
    main(*(argument for argument in sys.argv[1:] if argument != "--live"), is_live="--live" in sys.argv)
