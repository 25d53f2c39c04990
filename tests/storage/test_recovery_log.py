import threading

from edgeguard.storage.database import ALERT_KIND, Database
from edgeguard.storage.recovery_log import RECOVERY_FILE_NAME, RecoveryLog
from edgeguard.storage.state_format import STATE_FORMAT
from edgeguard.storage.state_store import StateStore
from tools.testing.polling import wait_until


def test_alerts_whose_commit_never_ends_are_restored_by_next_store(tmp_path, exit_stack):
    blocked_database, unblocked = Database(tmp_path, STATE_FORMAT), threading.Event()
    blocked_database.write_changes = lambda _: unblocked.wait()
    exit_stack.callback(unblocked.set)
    killed_store, log_path = StateStore(blocked_database, RecoveryLog(tmp_path)), tmp_path / RECOVERY_FILE_NAME
    log_path.write_bytes(b'\xff\x00\n["incomplete", {"a"')
    for key in ("first", "second"):
        killed_store.put_record(ALERT_KIND, key, {"text": f"{key}\nline"})
        killed_store.flush(0.01)
    wait_until(lambda: len(RecoveryLog(tmp_path).read_values()) == 2)

    store = StateStore(Database(tmp_path, STATE_FORMAT), RecoveryLog(tmp_path))
    exit_stack.callback(store.close, 10)
    records = store.read_records(ALERT_KIND).result(60)
    assert [(record.key, record.value) for record in records] == [
        ("first", b'{"text":"first\\nline"}'),
        ("second", b'{"text":"second\\nline"}'),
    ]
    wait_until(lambda: not log_path.exists())


def test_prompt_commit_writes_no_log(tmp_path):
    store = StateStore(Database(tmp_path, STATE_FORMAT), RecoveryLog(tmp_path))
    store.put_record(ALERT_KIND, "first", {})
    store.flush(60)
    assert [path.name for path in tmp_path.iterdir()] == ["state.sqlite"]
    store.close(10)
