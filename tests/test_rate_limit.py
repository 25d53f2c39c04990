import itertools

from hypothesis import given
from hypothesis import strategies as st

from edgeguard.rate_limit import BURST_SECONDS, MAX_KEY_COUNT, RateLimiter


@given(st.lists(st.floats(0, 0.3), min_size=1, max_size=200))
def test_try_acquire_at_any_times_limits_each_key_independently(intervals):
    limiter, timestamps = RateLimiter(tokens_per_second=2), list(itertools.accumulate(intervals))
    acquired_count = sum(limiter.try_acquire("first", now) for now in timestamps)
    assert min(len(timestamps), 2 * BURST_SECONDS) <= acquired_count <= 2 * (BURST_SECONDS + timestamps[-1]) + 1e-6
    assert limiter.try_acquire("second", timestamps[-1])
    assert limiter.try_acquire("first", timestamps[-1] + 0.51)


def test_try_acquire_above_max_key_count_evicts_least_recently_used_key():
    limiter = RateLimiter(tokens_per_second=0.1)
    assert all(limiter.try_acquire(str(index), 0) for index in range(MAX_KEY_COUNT + 1))
    assert not limiter.try_acquire("1", 0)
    assert limiter.try_acquire("0", 0)
