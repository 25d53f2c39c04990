"""Token bucket rate limiting."""

MAX_KEY_COUNT = 4096
BURST_SECONDS = 2.0


class RateLimiter:
    """Keeps one token bucket per key. Above MAX_KEY_COUNT keys, the least recently used bucket is evicted."""

    def __init__(self, tokens_per_second: float) -> None:
        self._tokens_per_second = tokens_per_second
        self._capacity = max(1.0, tokens_per_second * BURST_SECONDS)
        self._buckets: dict[str, tuple[float, float]] = {}

    def try_acquire(self, key: str, now_seconds: float) -> bool:
        """Remove one token from the bucket of `key`. Return False if it holds less than one at `now_seconds`."""
        tokens, updated_at = self._buckets.pop(key, (self._capacity, now_seconds))
        tokens = min(self._capacity, tokens + (now_seconds - updated_at) * self._tokens_per_second)
        is_acquired = tokens >= 1
        self._buckets[key] = (tokens - is_acquired, now_seconds)
        if len(self._buckets) > MAX_KEY_COUNT:
            del self._buckets[next(iter(self._buckets))]
        return is_acquired
