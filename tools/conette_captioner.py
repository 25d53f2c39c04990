"""CoNeTTE as edgeguard's captioner. It needs its own Python 3.10 environment, and does not import edgeguard.

See docs/guides/second-opinion.md, under "Another captioner".
"""

import base64
import io
import os
import sys
import wave

import numpy as np

_MODEL_ID = "Labbeti/conette"


def main() -> None:
    # Redirect standard output, so that nothing the libraries print is read as a caption.
    caption_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    import torch
    from conette import CoNeTTEConfig, CoNeTTEModel

    model = CoNeTTEModel.from_pretrained(_MODEL_ID, config=CoNeTTEConfig.from_pretrained(_MODEL_ID))
    for line in sys.stdin.buffer:
        with wave.open(io.BytesIO(base64.b64decode(line))) as file:
            rate, samples = file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), "<i2")
        with torch.inference_mode():
            outputs = model(torch.from_numpy(samples / np.float32(32768)), sr=rate, task="clotho")
        print(outputs["cands"][0], file=caption_stream, flush=True)


if __name__ == "__main__":
    main()
