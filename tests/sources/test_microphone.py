import builtins
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgeguard.audio_types import STEP_SECONDS
from edgeguard.errors import SourceError
from edgeguard.sources import microphone
from edgeguard.sources.microphone import Microphones
from tests.support.portaudio import FakePortAudio, SoundCard
from tools.testing.polling import wait_until


class MicrophoneHarness:
    def __init__(self, *cards):
        self.now = 0.0
        self.portaudio = FakePortAudio(*cards)
        self._microphones = Microphones(lambda: self.portaudio, self.portaudio.get_card_fingerprint, lambda: self.now)

    def open_device(self, name):
        return self._microphones.open_device(name)

    def record_block(self, captures, card, value=0.25):
        """Return the next capture, after `card` has been opened and has delivered a block of `value`."""
        with ThreadPoolExecutor() as pool:
            future = pool.submit(next, captures)
            wait_until(lambda: self.portaudio.is_recording(card) or future.done())
            self.portaudio.deliver_block(card, value)
            return future.result()


@pytest.fixture
def recording():
    """A harness, its only card, and the captures of that card after their first."""
    card = SoundCard("USB")
    harness = MicrophoneHarness(card)
    captures = harness.open_device("USB")
    harness.record_block(captures, card)
    return harness, card, captures


@pytest.mark.parametrize(("rate_hz", "channel_count"), [(44_100, 1), (48_000, 2), (16_000, 6), (8000, 1)])
def test_device_is_opened_in_the_format_that_it_supports(rate_hz, channel_count):
    card = SoundCard("USB", (rate_hz,), channel_count)
    harness = MicrophoneHarness(card)
    capture = harness.record_block(harness.open_device(""), card)
    assert (capture.rate_hz, capture.samples.shape[1]) == (rate_hz, channel_count)
    assert (capture.samples == 0.25).all()


@pytest.mark.parametrize("name", ["snowball", "Snowball: Audio (hw:0,0)"])
def test_name_matches_its_device_after_card_numbers_change(name):
    expected, other = SoundCard("Snowball"), SoundCard("Webcam")
    for cards in ((expected, other), (other, expected)):
        harness = MicrophoneHarness(*cards)
        assert harness.record_block(harness.open_device(name), expected).samples.max() == 0.25


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ([], "may open /dev/snd"),
        ([SoundCard("Webcam")], "no free microphone matches that name. Choose from: Webcam"),
        ([SoundCard("USB A"), SoundCard("USB B")], "several microphones match"),
        ([SoundCard("USB", rates_hz=(1234,))], "Invalid sample rate"),
    ],
)
def test_unavailable_device_raises_error_with_cause(cards, message):
    with pytest.raises(SourceError, match=message):
        next(MicrophoneHarness(*cards).open_device("USB"))


@pytest.mark.parametrize(
    ("host_error", "expected", "unexpected"),
    [
        ("Invalid argument", "asound.conf", "PipeWire"),
        ("PulseAudio_Initialize: Can't connect to server", "needs a PulseAudio or PipeWire server", "asound.conf"),
    ],
)
def test_failed_refresh_names_its_cause_and_is_retried(host_error, expected, unexpected):
    harness, card = MicrophoneHarness(), SoundCard("USB")
    with pytest.raises(SourceError):
        next(harness.open_device(""))
    harness.portaudio.connected_cards.append(card)
    harness.portaudio.host_error = host_error
    with pytest.raises(SourceError, match=f"PortAudio will not start.*{expected}") as raised:
        next(harness.open_device(""))
    assert unexpected not in str(raised.value)
    harness.portaudio.host_error = None
    assert harness.record_block(harness.open_device(""), card).samples.max() == 0.25


def test_device_connected_after_start_is_found():
    harness, card = MicrophoneHarness(), SoundCard("USB")
    with pytest.raises(SourceError):
        next(harness.open_device("USB"))
    harness.portaudio.connected_cards.append(card)
    assert harness.record_block(harness.open_device("USB"), card).rate_hz == 48_000


def test_busy_device_is_found_after_its_release():
    card = SoundCard("USB", is_busy=True)
    harness = MicrophoneHarness(card)
    with pytest.raises(SourceError):
        next(harness.open_device("USB"))
    card.is_busy = False
    assert harness.record_block(harness.open_device("USB"), card).rate_hz == 48_000


def test_unplugged_device_is_reported_and_reopened(recording, monkeypatch):
    harness, _, captures = recording
    harness.portaudio.connected_cards.clear()
    with monkeypatch.context() as patch, pytest.raises(SourceError, match="unplugged"):
        patch.setattr(microphone, "STALL_TIMEOUT_SECONDS", 0.01)
        next(captures)
    reconnected = SoundCard("USB")
    harness.portaudio.connected_cards += [SoundCard("Webcam"), reconnected]
    assert harness.record_block(harness.open_device("USB"), reconnected).rate_hz == 48_000


def test_search_for_missing_device_interrupts_others_only_when_a_card_is_added(recording):
    harness, card, captures = recording
    for _ in range(20):
        with pytest.raises(SourceError):
            next(harness.open_device("Late"))
    assert harness.portaudio.refresh_count == 0
    late_card = SoundCard("Late")
    harness.portaudio.connected_cards.insert(0, late_card)
    assert harness.record_block(harness.open_device("Late"), late_card, 0.5).samples.max() == 0.5
    assert harness.record_block(captures, card, 0.75).samples.max() == 0.75


def test_stalled_reader_leaves_a_bounded_queue_and_loss_is_counted_and_logged_once(recording, caplog):
    harness, card, captures = recording
    for index in range(1000):
        harness.portaudio.deliver_block(card, index, overflow=index % 10 == 0)
    assert [next(captures).samples[0, 0] for _ in range(128)] == list(range(128))
    capture = harness.record_block(captures, card, -1)
    assert capture.samples[0, 0] == -1 and capture.statistics.loss_fraction > 0.9
    assert caplog.text.count("some sound was lost") == 1


@pytest.mark.parametrize(("overflow", "expected_seconds"), [(True, 1.0), (False, STEP_SECONDS)])
def test_late_block_is_padded_with_silence_only_after_an_overflow(recording, overflow, expected_seconds):
    harness, card, captures = recording
    harness.now += 1.0
    harness.portaudio.deliver_block(card, 0.25, overflow)
    capture = next(captures)
    assert len(capture.samples) == expected_seconds * 48_000 and (capture.samples == 0.25).all()


def test_device_that_runs_at_half_its_declared_rate_is_corrected(recording):
    harness, card, captures = recording
    for _ in range(24):
        harness.now += 2 * STEP_SECONDS
        harness.portaudio.deliver_block(card, 0.25)
        capture = next(captures)
    assert (capture.rate_hz, capture.statistics.declared_rate_hz) == (24_000, 48_000)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError("PortAudio library not found"), "apt install libportaudio2"),
        (FakePortAudio.PortAudioError("'PulseAudio_Initialize: Can't connect to server'"), "PipeWire server"),
    ],
)
def test_failed_portaudio_import_names_its_cause(monkeypatch, error, message):
    def fail_import(*_):
        raise error

    with pytest.raises(SourceError, match=message), monkeypatch.context() as patch:
        patch.setattr(builtins, "__import__", fail_import)
        microphone.load_portaudio()
