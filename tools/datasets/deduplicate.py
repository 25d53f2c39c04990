"""Find copies of one recording under different names. Public collections often include each other's files."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import fft

from edgeguard.audio_types import FRAME_SAMPLES, SAMPLE_RATE_HZ, Float32Array
from tools.datasets.clips import Clip, compute_frame_energies

_MAX_CANDIDATES = 4
_MIN_COSINE_SIMILARITY = 0.55
_MIN_CORRELATION = 0.75  # Copies that were encoded with different codecs reach about 0.9.
_PROJECTION_WIDTH = 96
_QUERY_BATCH_SIZE = 256
_NARROWBAND_RATE_HZ = 6000
_MAX_COMPARED_SECONDS = 20


def find_copies(queries: list[Clip], candidates: list[Clip]) -> Iterator[tuple[Clip, Clip]]:
    """Yield (query, candidate) wherever a candidate of another origin contains the query's loudest second.

    Only the candidates with the nearest YAMNet embeddings are compared by waveform.
    """
    embeddings = np.concatenate([clip.embeddings for clip in candidates])
    clip_indices = np.repeat(np.arange(len(candidates)), [len(clip.embeddings) for clip in candidates])
    origin_hashes = np.array([hash(clip.recording.origin) for clip in candidates])[clip_indices]
    subsample = np.sqrt(embeddings[:: len(embeddings) // 10_000 + 1], dtype=np.float32)
    mean = subsample.mean(axis=0)
    principal_axes = np.linalg.eigh(np.cov(subsample.T))[1][:, -_PROJECTION_WIDTH:].astype(np.float32)

    def project_embeddings(rows: NDArray[np.uint8]) -> Float32Array:
        vectors: Float32Array = (np.sqrt(rows, dtype=np.float32) - mean) @ principal_axes
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    candidate_vectors = np.concatenate([project_embeddings(chunk) for chunk in np.array_split(embeddings, 50)])
    for start in range(0, len(queries), _QUERY_BATCH_SIZE):
        batch = queries[start : start + _QUERY_BATCH_SIZE]
        query_vectors = project_embeddings(np.stack([query.embeddings[0] for query in batch]))
        for query, similarities in zip(batch, query_vectors @ candidate_vectors.T, strict=True):
            rows = np.flatnonzero(similarities > _MIN_COSINE_SIMILARITY)
            rows = rows[origin_hashes[rows] != hash(query.recording.origin)]
            nearest_indices = dict.fromkeys(clip_indices[rows[np.argsort(-similarities[rows])[:50]]])
            probe = _Probe(query.read_samples(), SAMPLE_RATE_HZ)
            for index in list(nearest_indices)[:_MAX_CANDIDATES]:
                if _contains_probe(candidates[index].read_samples(), [probe]):
                    yield query, candidates[index]


def find_copies_exhaustively(originals: list[Clip], candidates: list[Clip]) -> list[Clip]:
    """Return the `candidates` that copy an original. Slower than `find_copies`, but robust to a lower sample rate."""

    def read_narrowband(clip: Clip) -> Float32Array:
        return np.asarray(
            soxr.resample(
                clip.read_samples(0, _MAX_COMPARED_SECONDS * SAMPLE_RATE_HZ), SAMPLE_RATE_HZ, _NARROWBAND_RATE_HZ
            )
        )

    probes = [_Probe(read_narrowband(clip), _NARROWBAND_RATE_HZ) for clip in originals]
    return [clip for clip in candidates if probes and _contains_probe(read_narrowband(clip), probes)]


class _Probe:
    """The loudest second of `samples`, with its spectrum cached for each FFT size."""

    def __init__(self, samples: Float32Array, rate_hz: int) -> None:
        start = max(0, int(compute_frame_energies(samples).argmax()) * FRAME_SAMPLES - rate_hz // 4)
        self.samples = samples[start : start + rate_hz]
        self.norm = np.linalg.norm(self.samples)
        self._spectra: dict[int, NDArray[np.complex64]] = {}

    def get_reversed_spectrum(self, fft_size: int) -> NDArray[np.complex64]:
        if fft_size not in self._spectra:
            self._spectra[fft_size] = fft.rfft(self.samples[::-1], fft_size)
        return self._spectra[fft_size]


def _contains_probe(samples: Float32Array, probes: list[_Probe]) -> bool:
    """Return True if the normalized cross-correlation with any of `probes` peaks above _MIN_CORRELATION."""
    fft_size = 1 << (len(samples) + max(len(probe.samples) for probe in probes)).bit_length()
    spectrum = fft.rfft(samples, fft_size)
    for probe in probes:
        correlation = np.abs(fft.irfft(spectrum * probe.get_reversed_spectrum(fft_size)))
        end = int(correlation.argmax()) + 1
        match = samples[max(0, end - len(probe.samples)) : end]
        if correlation[end - 1] > _MIN_CORRELATION * probe.norm * np.linalg.norm(match):
            return True
    return False
