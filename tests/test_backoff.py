from edgeguard.backoff import MAX_DISTINCT_ERRORS, RESET_AFTER_SECONDS, Backoff, ErrorDeduplicator


def test_backoff_repeated_failures_double_delay_up_to_maximum():
    backoff = Backoff(0.5, 10)
    delays = [backoff.delay_seconds]
    while sum(delays) < 300:
        backoff.record_failure(uptime_seconds=0.1)
        delays.append(backoff.delay_seconds)
    assert delays[:8] == [0, 0.5, 1, 2, 4, 8, 10, 10]
    assert len(delays) < 40


def test_backoff_failure_after_recovery_resets_delay():
    backoff = Backoff(0.5, 10)
    for _ in range(9):
        backoff.record_failure()
    backoff.record_failure(RESET_AFTER_SECONDS)
    assert backoff.delay_seconds == 0.5


def test_deduplicator_repeated_error_is_new_once_per_outage():
    errors = ErrorDeduplicator()
    assert [errors.is_new_error("closed", uptime_seconds=0.1) for _ in range(3)] == [True, False, False]
    assert errors.is_new_error("closed", RESET_AFTER_SECONDS)


def test_deduplicator_distinct_errors_are_bounded():
    errors = ErrorDeduplicator()
    assert sum(errors.is_new_error(f"error {index}") for index in range(1000)) == MAX_DISTINCT_ERRORS
