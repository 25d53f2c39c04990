import pytest

from edgeguard.config.notify import NotifyConfig
from edgeguard.errors import ConfigError


@pytest.mark.parametrize("text", ["ntfy://host/a", "[NTFY://host/a]", "{url: 'ntfy://host/a'}", "[url: ntfy://host/a]"])
def test_shorthands_give_one_destination(load_text, text):
    assert load_text(f"notify: {text}").notify == (NotifyConfig("ntfy://host/a"),)


def test_name_ignores_password_and_distinguishes_topics():
    urls = ("ntfy://me:one@host/a", "ntfy://me:two@host/a", "ntfy://me:one@host/b")
    names = [NotifyConfig(url).display_name for url in urls]
    assert names[0] == names[1] != names[2]


def test_name_distinguishes_email_recipients():
    urls = [f"mailtos://user:password@example.org?to={name}@example.org" for name in ("alice", "bob")]
    assert len({NotifyConfig(url).display_name for url in urls}) == 2


def test_config_shows_no_url(load_text):
    config = load_text("notify: [https://hunter2.example/hunter2]\nheartbeat: https://example.org/hunter2")
    assert "hunter2" not in repr(config) + config.notify[0].display_name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("notify: hunter2", "notify must be a URL"),
        ("notify: [example.org/hunter2]", r"notify\[1\] must be a URL"),
        ("notify: ['https://me:hunter2/x@host']", r"notify\[1\] must be a URL"),
        ("notify: ['https://host/hunter2 b']", r"notify\[1\] must be a URL"),
        ("notify: ['https:///hunter2']", r"notify\[1\] must be a URL"),
        ("notify: [{attach_clip: on}]", "needs a url"),
        ("notify: [ntfy://hunter2, ntfy://hunter2]", r"notify\[2\] repeats"),
        ("notify: [{url: 'ntfy://hunter2', name: mqtt}]", "built-in output"),
        ("notify: [{url: 'ntfy://hunter2', name: ../x}]", "letters, digits"),
        (f"notify: {[f'ntfy://hunter2{index}' for index in range(17)]}", "limit of 16"),
        ("heartbeat: ntfy://hunter2", "heartbeat must be a URL"),
        ("heartbeat: {interval_seconds: 5}", "needs a url"),
    ],
)
def test_invalid_section_is_refused_without_its_url(load_text, text, expected):
    with pytest.raises(ConfigError, match=expected) as caught:
        load_text(text)
    assert "hunter2" not in str(caught.value)
