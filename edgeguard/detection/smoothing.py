"""Exponential moving averages over elapsed time, so that decisions do not depend on the frame rate."""

import math


def compute_ema_alpha(elapsed_seconds: float, time_constant_seconds: float) -> float:
    """Return the weight of a new value after `elapsed_seconds`. A `time_constant_seconds` of 0 disables smoothing."""
    return -math.expm1(-elapsed_seconds / time_constant_seconds) if time_constant_seconds else 1.0
