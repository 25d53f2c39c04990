"""The papers' augmentation and features, computed with librosa."""

import librosa
import numpy as np
from numpy.random import Generator

from edgeguard.audio_types import Float32Array
from tools.reproductions.datasets import PAPER_SAMPLE_RATE_HZ

NOISE, SHIFT, PITCH, TEMPO = "noise", "shift", "pitch", "tempo"


def augment_samples(samples: Float32Array, augmentation: str, random: Generator) -> Float32Array:
    """Apply `augmentation` with a random strength. Neither paper gives the ranges."""
    if augmentation == NOISE:
        level = samples.std() * 10 ** (-random.uniform(10, 30) / 20)
        return (samples + level * random.standard_normal(len(samples))).astype(np.float32)
    if augmentation == SHIFT:
        return np.roll(samples, round(random.uniform(-0.2, 0.2) * len(samples)))
    samples = librosa.util.fix_length(samples, size=max(len(samples), 2048))
    if augmentation == PITCH:
        return librosa.effects.pitch_shift(samples, sr=PAPER_SAMPLE_RATE_HZ, n_steps=random.uniform(-2, 2))
    return librosa.effects.time_stretch(samples, rate=random.uniform(0.9, 1.1))


def compute_descriptor(samples: Float32Array) -> Float32Array:
    """Return 13 MFCCs, 12 chroma and 7 spectral contrasts, each averaged over the clip."""
    magnitudes = np.abs(librosa.stft(samples))
    mel = librosa.feature.melspectrogram(S=magnitudes**2, sr=PAPER_SAMPLE_RATE_HZ)
    features = (
        librosa.feature.mfcc(S=librosa.power_to_db(mel), n_mfcc=13),
        librosa.feature.chroma_stft(S=magnitudes**2, sr=PAPER_SAMPLE_RATE_HZ, tuning=0),
        librosa.feature.spectral_contrast(S=magnitudes, sr=PAPER_SAMPLE_RATE_HZ),
    )
    return np.concatenate(features).mean(axis=1, dtype=np.float32)


def compute_mfccs(samples: Float32Array, mfcc_count: int) -> Float32Array:
    """Return (frames, mfcc_count), for frames of 25 ms every 10 ms."""
    frame_length, hop_length = round(0.025 * PAPER_SAMPLE_RATE_HZ), round(0.010 * PAPER_SAMPLE_RATE_HZ)
    return librosa.feature.mfcc(
        y=samples,
        sr=PAPER_SAMPLE_RATE_HZ,
        n_mfcc=mfcc_count,
        n_fft=1024,
        win_length=frame_length,
        hop_length=hop_length,
    ).T
