import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.detection.cascade import REQUEST_SAMPLES
from edgeguard.errors import RequestError
from edgeguard.schemas.verification import MAX_REQUEST_BYTES
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from edgeguard.verifier import opus
from tools.testing.audio import generate_noise_burst, resample_to_frames, write_audio_file

VALID_STREAM = opus.encode_audio(generate_noise_burst())


@pytest.mark.parametrize("gain", [1, 0.01])
def test_opus_round_trip_keeps_timing_and_level_and_removes_dc_offset(gain):
    samples = synthesize_smoke_alarm()[:REQUEST_SAMPLES] * np.float32(gain)
    decoded_samples = opus.decode_audio(opus.encode_audio(samples + np.float32(0.05)), REQUEST_SAMPLES)
    assert np.linalg.norm(decoded_samples - samples) < 0.3 * np.linalg.norm(samples)


def test_encode_with_full_scale_noise_fits_request_size_limit():
    assert (
        len(opus.encode_audio(generate_noise_burst(REQUEST_SAMPLES / SAMPLE_RATE_HZ) * 10)) < MAX_REQUEST_BYTES * 0.75
    )


def test_decode_with_long_stereo_or_non_opus_audio_raises_request_error(tmp_path):
    content_by_error = {
        "limit of 5.12 seconds": opus.encode_audio(np.zeros(60 * SAMPLE_RATE_HZ, np.float32)),
        "mono Opus": write_audio_file(
            tmp_path / "a.ogg", resample_to_frames(generate_noise_burst(), 48_000, 2), 48_000, "libopus"
        ).read_bytes(),
        "Opus": write_audio_file(tmp_path / "b.ogg", generate_noise_burst(), codec="flac").read_bytes(),
        "not Ogg": write_audio_file(tmp_path / "c.wav", generate_noise_burst()).read_bytes(),
    }
    for expected_error, content in content_by_error.items():
        with pytest.raises(RequestError, match=expected_error):
            opus.decode_audio(content, REQUEST_SAMPLES)


@given(st.integers(0, len(VALID_STREAM)), st.integers(0, len(VALID_STREAM)), st.binary(max_size=8))
def test_decode_with_corrupt_stream_raises_request_error_or_returns_finite_samples(start, end, inserted_bytes):
    try:
        samples = opus.decode_audio(VALID_STREAM[:start] + inserted_bytes + VALID_STREAM[end:], REQUEST_SAMPLES)
    except RequestError:
        return
    assert len(samples) <= REQUEST_SAMPLES and np.isfinite(samples).all()
