"""Mix ten-second training scenes from clips, with a target for each step and label."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray

from edgeguard.audio_types import FRAME_SAMPLES, FRAMES_PER_STEP, SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.labels import SMOKE_ALARM
from tools.datasets.clips import Clip, compute_frame_energies
from tools.training.audio import synthetic, synthetic_household
from tools.training.audio.augmentation import ChannelSimulator, scale_to_level
from tools.training.audio.recipe import MixerSettings
from tools.training.audio.sampling import ClipSampler
from tools.training.audio.teacher import HOP_SAMPLES

SCENE_STEPS = 40
SCENE_SAMPLES = SCENE_STEPS * STEP_SAMPLES

# The synthesizer of each label that has one, and the fraction of its examples that are synthetic.
_SYNTHESIZERS = {
    SMOKE_ALARM: (synthetic.synthesize_smoke_alarm, 0.5),
    "siren": (synthetic.synthesize_siren, 0.15),
    "doorbell": (synthetic_household.synthesize_doorbell, 0.6),
    "appliance_beep": (synthetic_household.synthesize_appliance_beep, 0.85),
    "alarm_clock": (synthetic_household.synthesize_alarm_clock, 0.5),
    "phone_ringing": (synthetic_household.synthesize_phone_ring, 0.5),
}
_SYNTHETIC_BEEP_LABELS = ("appliance_beep", "alarm_clock")
# For a sustained sound, the steps after its onset from which every loud step must score. Other labels are transients.
_ONSET_DELAY_STEPS = {
    SMOKE_ALARM: 8,
    **dict.fromkeys(("siren", "running_water", "alarm_clock"), 5),
    **dict.fromkeys(("baby_crying", "chainsaw", "phone_ringing"), 4),
    **dict.fromkeys(("scream", "doorbell", "cat_meow", "snoring", "shouting", "speech"), 2),
}
# A sound stays uncertain for this many steps after its end, because of reverberation and the models' context.
_TAIL_STEPS = 7
_FADE = np.linspace(0, 1, 80, dtype=np.float32)


class Target(IntEnum):
    NEGATIVE = 0
    IGNORED = 1
    WEAK_POSITIVE = 2
    """At least one of the scene's positive steps must score."""
    POSITIVE = 3


@dataclass(frozen=True)
class Scene:
    samples: Float32Array
    clean_samples: Float32Array
    """Before the room and the microphone. As the teacher's input, they make the models invariant to both."""
    targets: NDArray[np.uint8]
    """Values of `Target`, with shape (SCENE_STEPS, labels)."""


@dataclass(frozen=True)
class _Sound:
    samples: Float32Array
    label: str | None
    is_uncertain: NDArray[np.bool_]


class SceneMixer:
    def __init__(self, sampler: ClipSampler, settings: MixerSettings, random: Generator) -> None:
        self._sampler, self._settings, self._random = sampler, settings, random
        self._labels = sampler.registry.model_labels
        if missing := [label for label in self._labels if label not in sampler.pools and label not in _SYNTHESIZERS]:
            raise ValueError(f"the corpus has no training clip for {', '.join(missing)}")
        weights = np.array([sampler.registry[label].training_weight for label in self._labels])
        self._label_probabilities = weights / weights.sum()
        self._channel = ChannelSimulator(sampler.impulse_responses, SCENE_SAMPLES, settings.reverb_probability, random)

    def mix_scene(self) -> Scene:
        random = self._random
        targets = np.zeros((SCENE_STEPS, len(self._labels)), np.uint8)
        foreground = self._mix_track(targets, self._settings.positive_fraction, max_gap_seconds=1.5)
        background = np.zeros(SCENE_SAMPLES, np.float32)
        if random.random() < self._settings.background_probability:
            background = self._mix_track(targets, 0, max_gap_seconds=0.1)
            background *= 10 ** (random.triangular(-28, -10, -6) / 20)
        samples = self._channel.simulate_recording(foreground, background)
        if targets.max() < Target.WEAK_POSITIVE and random.random() < 0.08:  # A dropout in the stream.
            samples[random.integers(SCENE_SAMPLES) :][: random.integers(100, 2 * SAMPLE_RATE_HZ)] = 0
        return Scene(samples, scale_to_level(foreground + background / 2, random.uniform(-20, -10)), targets)

    def _mix_track(self, targets: NDArray[np.uint8], positive_fraction: float, max_gap_seconds: float) -> Float32Array:
        """Return a sequence of sounds, and record them in `targets`."""
        random = self._random
        track = np.zeros(SCENE_SAMPLES, np.float32)
        start = max(0, int(random.uniform(-0.5, 1.5) * max_gap_seconds * SAMPLE_RATE_HZ))
        while start < SCENE_SAMPLES - STEP_SAMPLES:
            sound = self._draw_positive() if random.random() < positive_fraction else self._draw_negative()
            samples = scale_to_level(sound.samples, random.uniform(-6, 6))
            track[start : start + len(samples)] += samples[: SCENE_SAMPLES - start]
            np.maximum(targets, self._compute_targets(sound, start), out=targets)
            gap_seconds = random.uniform(-0.1, 1) * max_gap_seconds * (3 if random.random() < 0.1 else 1)
            start += max(len(samples) + int(gap_seconds * SAMPLE_RATE_HZ), STEP_SAMPLES)
        return track

    def _draw_positive(self) -> _Sound:
        random = self._random
        label = self._labels[random.choice(len(self._labels), p=self._label_probabilities)]
        if label in _SYNTHESIZERS:
            synthesize_sound, synthetic_fraction = _SYNTHESIZERS[label]
            if random.random() < synthetic_fraction or label not in self._sampler.pools:
                samples = synthesize_sound(random)[: int(random.uniform(3, 8) * SAMPLE_RATE_HZ)]
                return _Sound(self._perturb_samples(samples, 0), label, np.zeros(len(self._labels), bool))
        clip = self._sampler.draw_clip(label, random)
        annotation = self._sampler.annotations[clip]
        samples = self._draw_excerpt(clip, annotation.hop_scores**2 + 1e-3)
        if label == SMOKE_ALARM and clip.seconds < 2.5:  # A single beep is not an alarm, so it is looped.
            samples = np.resize(
                np.pad(_fade_edges(samples), (0, random.integers(SAMPLE_RATE_HZ // 4))), 4 * SAMPLE_RATE_HZ
            )
        samples = self._perturb_samples(samples, 0.05 if label == SMOKE_ALARM else 0.22)
        return _Sound(samples, label, annotation.is_uncertain)

    def _draw_negative(self) -> _Sound:
        random = self._random
        if random.random() < 0.045:
            is_beep = random.random() < 0.75
            samples = (synthetic.synthesize_beeps if is_beep else synthetic.synthesize_interference)(random)
            samples = self._perturb_samples(samples[: int(random.uniform(2, 8) * SAMPLE_RATE_HZ)], 0)
            return _Sound(samples, None, np.isin(self._labels, _SYNTHETIC_BEEP_LABELS) & is_beep)
        clip = self._sampler.draw_clip(None, random)
        samples = self._draw_excerpt(clip, np.ones(len(clip.tags), np.float32))
        if clip.seconds < 1.2 and random.random() < 0.2:  # Repeating one impact simulates hammering.
            impact = np.pad(_fade_edges(samples), (0, random.integers(SAMPLE_RATE_HZ // 2)))
            samples = np.outer(random.uniform(0.5, 1, random.integers(2, 6)).astype(np.float32), impact).ravel()
        return _Sound(self._perturb_samples(samples, 0.35), None, self._sampler.annotations[clip].is_uncertain)

    def _draw_excerpt(self, clip: Clip, hop_weights: Float32Array) -> Float32Array:
        """Draw a hop in proportion to `hop_weights`, and return 2.5 to 7 s around its loudest frame."""
        random = self._random
        sample_count = int(random.uniform(2.5, 7) * SAMPLE_RATE_HZ)
        hop = int(np.searchsorted(np.cumsum(hop_weights), random.random() * hop_weights.sum() * 0.999))
        offset = max(0, (hop - 1) * HOP_SAMPLES)
        peak = offset + int(compute_frame_energies(clip.read_samples(offset, 2 * HOP_SAMPLES)).argmax()) * FRAME_SAMPLES
        start = peak - int(random.uniform(0.1, 0.6) * sample_count)
        return clip.read_samples(max(0, min(start, clip.sample_count - sample_count)), sample_count)

    def _perturb_samples(self, samples: Float32Array, max_log_speed: float) -> Float32Array:
        random, rate_hz = self._random, SAMPLE_RATE_HZ
        samples = _fade_edges(samples)
        if random.random() < 0.25:  # Many positives were recorded at 8 kHz. Bandwidth must not predict the label.
            samples, rate_hz = soxr.resample(samples, SAMPLE_RATE_HZ, 8000, "LQ"), 8000
        speed = np.exp(random.triangular(-1, 0, 1) * max_log_speed) if random.random() < 0.8 else 1
        return np.asarray(soxr.resample(samples, round(rate_hz * speed / 100) * 100, SAMPLE_RATE_HZ, "LQ"))

    def _compute_targets(self, sound: _Sound, start_sample: int) -> NDArray[np.uint8]:
        end_sample = start_sample + len(sound.samples)
        start, end = start_sample // STEP_SAMPLES, end_sample // STEP_SAMPLES + 1
        targets = np.zeros((max(SCENE_STEPS, end) + _TAIL_STEPS + 1, len(self._labels)), np.uint8)
        targets[start : end + _TAIL_STEPS, sound.is_uncertain] = Target.IGNORED
        if sound.label:
            column = targets[:, self._labels.index(sound.label)]
            column[start : end + _TAIL_STEPS] = Target.IGNORED
            aligned = np.pad(sound.samples, (start_sample % STEP_SAMPLES, -end_sample % STEP_SAMPLES))
            energies = compute_frame_energies(aligned).reshape(-1, FRAMES_PER_STEP).mean(axis=1)
            loud_steps = start + np.flatnonzero(energies >= energies.max() / 12)
            if delay_steps := _ONSET_DELAY_STEPS.get(sound.label):
                positive_steps = loud_steps[loud_steps >= loud_steps[0] + delay_steps]
            else:
                positive_steps = start + energies.argmax() + np.array([1, 2])
            if len(positive_steps) == 0:
                positive_steps = loud_steps[-1:] + 1
            if positive_steps[0] < SCENE_STEPS:
                column[loud_steps[0] : loud_steps[-1] + 4] = Target.WEAK_POSITIVE
                # In steady noise, the loudest step need not be the transient.
                if delay_steps or len(energies) < 8 or energies.max() > 4 * np.median(energies):
                    column[positive_steps] = Target.POSITIVE
        return targets[:SCENE_STEPS]


def _fade_edges(samples: Float32Array) -> Float32Array:
    faded = samples.copy()
    faded[:16] *= _FADE[::5]  # The fade-in is short, because many clips start with their transient.
    faded[-len(_FADE) :] *= _FADE[::-1]
    return faded
