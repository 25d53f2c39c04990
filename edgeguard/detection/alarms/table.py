"""The known signals. docs/development/alarm-detector.md explains how to add one."""

from typing import SupportsFloat

from edgeguard.detection.alarms.signals import (
    CO_ALARM,
    LOW_BATTERY_CHIRP,
    ContourSignal,
    Provenance,
    PulseSignal,
    Segment,
    Signal,
    is_in_range,
)

_DOCUMENTED, _APPROXIMATE = Provenance.DOCUMENTED, Provenance.APPROXIMATE
_SIEMENS = "Siemens Cerberus PRO sounder manual A6V10218037, section 4.3"
_SIEMENS_PANEL = "Siemens FS720 manual, page 228"
_BOSCH = "Bosch SG 200 manual, page 10"
_BOSCH_VOICE = "Bosch PRAESENSA 1.20 configuration manual, section 19.2"
_KLAXON = "a third party's transcription of the Klaxon Sonos tone table"

PIEZO_BAND_HZ = (2580.0, 3850.0)
"""The resonance of the piezo sounders in household alarms. Most appliances beep near 2 kHz or 4 kHz."""


def is_piezo_frequency(frequency_hz: SupportsFloat) -> bool:
    return is_in_range(frequency_hz, PIEZO_BAND_HZ)


def _build_tone(frequency_hz: float, seconds: float) -> Segment:
    return Segment(frequency_hz, frequency_hz, seconds)


def _build_pause(seconds: float) -> Segment:
    return Segment(0, 0, seconds)


DISTINCTIVE_PULSE_SIGNALS = (
    PulseSignal(
        name="the T3 pattern",
        pulse_count=3,
        interval_seconds=(0.85, 1.15),
        cycle_seconds=(3.15, 4.6),
        provenance=_DOCUMENTED,
        source="ISO 8201, as quoted in the Ontario Building Code, appendix note 3.2.4.18.(2)",
    ),
    PulseSignal(
        name="the T4 pattern",
        label=CO_ALARM,
        pulse_count=4,
        interval_seconds=(0.12, 0.27),
        cycle_seconds=(4.6, 6.8),
        # One group lost in noise, and the cycle that saves the battery after the first minutes.
        long_cycle_seconds=((9.6, 13.2), (51.0, 70.0)),
        provenance=_APPROXIMATE,
        source="Kidde's help center and the X-Sense XC01-WR manual give the count and the cycles, but no pulse length",
    ),
)
"""No appliance has these rhythms, so they are reported in their second cycle, at any pitch."""

PIEZO_PULSE_SIGNALS = (
    PulseSignal(
        name="an alarm clock",
        label=None,
        pulse_count=4,
        interval_seconds=(0.1, 0.23),
        cycle_seconds=(0.8, 1.3),
        provenance=_APPROXIMATE,
        source="recordings of quartz alarm clocks",
    ),
    PulseSignal(
        name="a pattern of three quick pulses",
        label=CO_ALARM,
        is_ambiguous=True,
        pulse_count=3,
        interval_seconds=(0.2, 0.65),
        cycle_seconds=(0.95, 2.9),
        provenance=_APPROXIMATE,
        source="descriptions of the Aico Ei208 and Ei261 (EN 50291)",
    ),
    PulseSignal(
        name="a pattern of four quick pulses",
        label=CO_ALARM,
        is_ambiguous=True,
        pulse_count=4,
        interval_seconds=(0.15, 0.3),
        cycle_seconds=(2.4, 3.4),
        provenance=_APPROXIMATE,
        source="the Universal Security Instruments MCN108 manual gives the count and a pause of 2 s",
    ),
)
"""Reported only if they persist, and only in PIEZO_BAND_HZ."""

CONTOUR_SIGNALS = (
    ContourSignal(
        name="the DIN 33404-3 falling sweep",
        segments=(Segment(1200, 500, 1.0),),
        provenance=_DOCUMENTED,
        source=f"{_SIEMENS}; the rate is from {_KLAXON}",
    ),
    ContourSignal(
        name="the slow whoop of NEN 2575 or AS 2220",
        segments=(Segment(500, 1200, 3.6), _build_pause(0.4)),
        provenance=_DOCUMENTED,
        source=f"{_SIEMENS}: sweeps of 3.5 s and 3.75 s, in a cycle of 4 s",
    ),
    # These are T3 too. Their contours identify them when a second sounder fills their pauses.
    *(
        ContourSignal(
            name="the swept T3 pattern of AS 1670.4",
            segments=(*(Segment(low_hz, high_hz, 0.5), _build_pause(0.5)) * 3, _build_pause(1.0)),
            provenance=_APPROXIMATE,
            source=_KLAXON,
        )
        for low_hz, high_hz in ((500, 1200), (1000, 2500))
    ),
    ContourSignal(
        name="a fire sounder's 3 s whoop",
        segments=(Segment(500, 1200, 3.0),),
        tempo_tolerance=0.17,
        provenance=_APPROXIMATE,
        source=_KLAXON,
    ),
    ContourSignal(
        name="a fire sounder's 1 s whoop",
        segments=(Segment(450, 1100, 1.0),),
        pitch_tolerance=0.12,
        provenance=_APPROXIMATE,
        source="a recording",
    ),
    ContourSignal(
        name="the NFPA whoop",
        segments=(Segment(422, 775, 0.85), _build_pause(1.0)),
        provenance=_DOCUMENTED,
        source=_BOSCH_VOICE,
    ),
    ContourSignal(
        name="the NF S32-001 two-tone signal",
        segments=(_build_tone(554, 0.1), _build_tone(440, 0.4)),
        provenance=_DOCUMENTED,
        source=f"{_SIEMENS}; {_BOSCH}",
    ),
    *(
        ContourSignal(
            name="the BS 5839 two-tone signal",
            segments=(_build_tone(800, seconds), _build_tone(985, seconds)),
            # Vehicles alternate between much the same pitches, a little more slowly than once a second.
            tempo_tolerance=tempo_tolerance,
            provenance=_DOCUMENTED,
            source=f"{_BOSCH}: 800 and 1000 Hz. Other makers use 970 Hz.",
        )
        for seconds, tempo_tolerance in ((0.25, 0.12), (0.5, 0.05))
    ),
    *(
        ContourSignal(
            name="the BS 5839 sweep",
            segments=(Segment(800, 985, 1 / rate_hz),),
            provenance=provenance,
            source=source,
        )
        for rate_hz, provenance, source in (
            (1, _DOCUMENTED, _SIEMENS_PANEL),
            (3, _APPROXIMATE, _KLAXON),
            (7, _DOCUMENTED, _SIEMENS_PANEL),
            (9, _APPROXIMATE, _KLAXON),
        )
    ),
    ContourSignal(
        name="the BS 5839 continuous tone",
        segments=(_build_tone(970, 1.0),),
        pitch_tolerance=0.025,
        provenance=_DOCUMENTED,
        source=_SIEMENS,
    ),
    ContourSignal(
        name="a fire sounder's continuous 800 Hz tone",
        segments=(_build_tone(805, 1.0),),
        pitch_tolerance=0.015,
        provenance=_APPROXIMATE,
        source="a recording of a KAC sounder",
    ),
    ContourSignal(
        name="the BS 5839 intermittent tone",
        segments=(_build_tone(960, 1.0), _build_pause(1.0)),
        pitch_tolerance=0.035,
        tempo_tolerance=0.06,
        provenance=_DOCUMENTED,
        source=f"{_SIEMENS}: 950 Hz. Other makers use 970 Hz.",
    ),
    ContourSignal(
        name="the AS 1670.4 alert tone",
        segments=(_build_tone(420, 0.6), _build_pause(0.625)),
        pitch_tolerance=0.035,
        tempo_tolerance=0.06,
        provenance=_DOCUMENTED,
        source=_BOSCH_VOICE,
    ),
    *(
        ContourSignal(
            name="the SS 03 17 11 pulsed tone",
            segments=(_build_tone(frequency_hz, 0.15), _build_pause(pause_seconds)),
            pitch_tolerance=0.035,
            tempo_tolerance=0.06,
            provenance=provenance,
            source=source,
        )
        for frequency_hz, pause_seconds, provenance, source in (
            (500, 0.1, _DOCUMENTED, _SIEMENS),
            (660, 0.15, _APPROXIMATE, _KLAXON),
        )
    ),
    *(
        ContourSignal(
            name="a fire sounder's two-tone signal",
            segments=(_build_tone(low_hz, 0.25), _build_tone(high_hz, 0.25)),
            provenance=provenance,
            source=source,
        )
        for low_hz, high_hz, provenance, source in (
            (510, 610, _APPROXIMATE, _KLAXON),
            (2400, 2940, _DOCUMENTED, _BOSCH),
        )
    ),
    *(
        ContourSignal(
            name="a fire sounder's high sweep",
            segments=(Segment(2400, 2900, 1 / rate_hz),),
            provenance=provenance,
            source=source,
        )
        for rate_hz, provenance, source in (
            (3, _APPROXIMATE, _KLAXON),
            (7, _DOCUMENTED, _BOSCH),
            (9, _APPROXIMATE, _KLAXON),
        )
    ),
    ContourSignal(
        name="a Japanese smoke alarm's tone and two sweeps",
        segments=(
            _build_tone(2700, 0.95),
            _build_pause(0.07),
            Segment(520, 3820, 0.9),
            _build_pause(0.35),
            Segment(520, 3820, 0.9),
            _build_pause(1.83),
        ),
        provenance=_APPROXIMATE,
        source="a user's measurements of a NOHMI FSKJ222, which speaks in the last pause",
    ),
)
"""Reported only if they persist."""

UNLISTED_PIEZO_SIGNAL = Signal(
    name="a persistent alarm tone",
    is_ambiguous=True,
    provenance=_APPROXIMATE,
    source="recordings of household alarms, which beep at many rates, warble or hold one tone",
)
UNLISTED_SWEEP_SIGNAL = Signal(
    name="a wide sweep repeated with pauses",
    provenance=_APPROXIMATE,
    source="descriptions of voice alarms, which sweep and then speak",
)
UNLISTED_SIGNALS = (UNLISTED_PIEZO_SIGNAL, UNLISTED_SWEEP_SIGNAL)

LOW_BATTERY_SIGNAL = PulseSignal(
    name="a short chirp every 30 to 60 s",
    label=LOW_BATTERY_CHIRP,
    pulse_count=1,
    interval_seconds=(0.0, 0.0),
    cycle_seconds=(25.0, 70.0),
    provenance=_DOCUMENTED,
    source="Kidde's help center; the X-Sense XC01-WR and Cavius 4002 manuals",
)
