from hypothesis import given
from hypothesis import strategies as st

from edgeguard.notify.faults import MAX_RECOVERY_SECONDS, REMINDER_SECONDS, FaultState


def list_notifications(periods, step_seconds=1):
    """`periods` holds (error, seconds). Return the (time, error) of each notification."""
    state, notifications, now = FaultState(), [], 0
    for error, seconds in periods:
        for _ in range(0, seconds, step_seconds):
            state.set_error(error, now)
            if state.take_notification(now):
                notifications.append((now, error))
            now += step_seconds
    return notifications


@given(st.lists(st.tuples(st.sampled_from([None, "dead"]), st.integers(1, 40)), max_size=20))
def test_faults_and_recoveries_alternate_and_end_in_true_state(periods):
    errors = [error for _, error in list_notifications([*periods, (None, int(MAX_RECOVERY_SECONDS) + 1)])]
    assert errors == ["dead", None] * (len(errors) // 2)
    assert bool(errors) == any(error for error, _ in periods)


def test_source_that_flaps_for_an_hour_is_notified_a_few_times():
    notifications = list_notifications([("dead", 15), (None, 15)] * 120)
    assert len(notifications) == 5 and notifications[-1][1] == "dead"


def test_lasting_fault_is_notified_at_once_and_then_daily():
    notifications = list_notifications([("dead", 2 * 86_400 + 1)], step_seconds=3600)
    assert [time for time, _ in notifications] == [0, REMINDER_SECONDS, 2 * REMINDER_SECONDS]
