import logging

from edgeguard.config.schema import Place
from edgeguard.daemon.health_logger import HealthLogger
from edgeguard.daemon.systemd import SystemdNotifier
from edgeguard.health import AudioHealth, HealthCode


def test_faults_and_warnings_are_logged_once_per_transition(caplog):
    caplog.set_level(logging.INFO)
    logger = HealthLogger(SystemdNotifier())
    for health in (
        AudioHealth(None),
        AudioHealth(None, warning="5% lost", warning_code=HealthCode.PACKET_LOSS),
        AudioHealth(None, warning="9% lost", warning_code=HealthCode.PACKET_LOSS),
        *[AudioHealth("stalled", error_code=HealthCode.STALLED)] * 2,
        AudioHealth(None),
    ):
        logger.log_audio_health(Place("hall"), health)
    assert caplog.messages == [
        "hall: listening to the default microphone",
        "hall has degraded audio: 5% lost",
        "hall CANNOT HEAR: stalled",
        "hall: listening to the default microphone",
        "hall no longer has degraded audio",
    ]
