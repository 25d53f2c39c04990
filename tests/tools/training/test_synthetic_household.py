import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ
from tools.training.audio import synthetic_household


@pytest.mark.parametrize("name", ["doorbell", "phone_ring", "appliance_beep", "alarm_clock"])
def test_every_variant_is_finite_and_starts_in_its_first_second(name):
    random = np.random.default_rng(0)
    for _ in range(30):
        samples = getattr(synthetic_household, f"synthesize_{name}")(random)
        assert samples.dtype == np.float32
        assert np.isfinite(samples).all()
        assert np.abs(samples[:SAMPLE_RATE_HZ]).max() > 0.1
