"""The config as the rest of the program uses it: validated, typed, and with inheritance applied.

`keys.py` explains how a key is declared. After a change, regenerate the reference with `python -m tools.docs`.
"""

import ipaddress
import os
import re
import shlex
import socket
import unicodedata
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, TypeAlias, get_args

from msgspec import field

from edgeguard import labels
from edgeguard.config.camera import Camera, CameraSettings, StreamCaFile, StreamCertificateFile
from edgeguard.config.hours import ALL_HOURS, HOURS_FORMAT, MODES, Mode, normalize_hours
from edgeguard.config.keys import Section, describe_key
from edgeguard.config.notify import HeartbeatConfig, NotifyConfig

MIN_THRESHOLD = 0.01
MAX_THRESHOLD = 1.0
MAX_PLACES = 64
MAX_DEADLINE_SECONDS = 5.0
MQTT_PORT = 1883
MQTT_TLS_PORT = 8883
LOOPBACK_ADDRESS = "127.0.0.1"

LexiconProfile: TypeAlias = Literal["low", "medium", "strict"]
FusionRuleName: TypeAlias = Literal[
    "cnn_only", "distilbert_only", "custom_uncertain", "rescue", "mean", "geometric_mean", "either", "both",
    "dempster_shafer", "dempster_shafer_adaptive", "cascade_lexicon", "cascade_head", "learned",
]  # fmt: skip
LEXICON_PROFILES: tuple[str, ...] = get_args(LexiconProfile)
FUSION_RULES: tuple[str, ...] = get_args(FusionRuleName)


class Rule(Section, frozen=True):
    """Each [label](labels.md) takes `on`, `off` or a section.

    A setting made in Home Assistant overrides the place's, which overrides the general one. Changing that value in the
    file clears the override. `smoke_alarm` and `co_alarm` can be changed only in the file, and are never muted.
    """

    enabled: Annotated[bool, describe_key("Whether the label raises alerts.", default_text="`on` in a section")]
    threshold: Annotated[
        float,
        describe_key(
            "The score that starts an alert. A higher one lowers the sensitivity: fewer false positives, more misses.",
            ge=MIN_THRESHOLD,
            le=MAX_THRESHOLD,
        ),
    ] = 0.5
    level_dbfs: Annotated[
        float,
        describe_key(
            "For `loud_noise` only: the level that scores 0.5. Each 4 dB more adds 0.1. The level is the RMS over "
            "0.25 s without DC offset. It depends on the gain, so choose it with `edgeguard check --listen`.",
            ge=-90,
            le=0,
        ),
    ] = -15.0
    priority: (
        Annotated[
            labels.Priority,
            describe_key(
                "The urgency of the label's notifications.",
                default_text="`critical` for smoke and CO, `high` for a label that is on by default, else `normal`",
            ),
        ]
        | None
    ) = None
    modes: Annotated[
        tuple[Mode, ...],
        describe_key(
            "A list of the [modes](../guides/schedules.md) in which the label raises alerts.", default_text="all"
        ),
    ] = MODES
    hours: Annotated[
        str,
        describe_key(
            'The local times at which the label raises alerts, such as `"22:00-06:30, 13:00-15:00"`.',
            parse=normalize_hours,
            expected=HOURS_FORMAT,
        ),
    ] = ALL_HOURS
    cooldown_seconds: Annotated[
        float, describe_key("The minimum time between the starts of two alerts in one place.", ge=0, le=86_400)
    ] = 0.0
    min_seconds: Annotated[
        float,
        describe_key(
            "How long the sound must [last](../guides/household-sounds.md#sounds-that-last) before it alerts. Not for "
            "`smoke_alarm`, `co_alarm` or a camera's labels.",
            ge=0,
            le=86_400,
            default_text="5 for `running_water`, otherwise 0",
            example=300,
        ),
    ] = 0.0
    # True for a label that is optional or off by default, while the file does not name it.
    is_implicit: bool = False


Rules: TypeAlias = Mapping[str, Rule]


def build_default_rules(registry: labels.LabelRegistry) -> dict[str, Rule]:
    """Return the rule of each label in `registry` for a config without `sounds`."""
    taught_labels = {sound.label for sound in registry.custom_sounds}
    return {
        label: Rule(
            enabled=spec.enabled or label in taught_labels,
            min_seconds=spec.min_seconds,
            is_implicit=spec.kind != "built_in" or not spec.enabled,
        )
        for label, spec in registry.items()
    }


def _load_default_rules() -> Rules:
    return build_default_rules(labels.load_registry())


class Microphone(Section, frozen=True):
    """A source, `off`, or a section. With `on` or no value, it is the system's default microphone.

    | Source | Written as |
    |---|---|
    | A device | Part of a name that `edgeguard check` lists, in any case. It must match only one device. A card number such as `hw:1,0` is refused, because it can change at each boot. |
    | A stream | An `rtsp://` or `rtsps://` URL, read over TCP. An address without the scheme is refused. In a password, write `/`, `?` and `#` as `%2F`, `%3F` and `%23`. Logs and alerts show only the host and port. |
    | A file | A path that has an extension or starts with `/`, `./` or `~/`. It is played once in real time, and the microphone is then reported as offline. |
    """  # noqa: E501

    kind: Literal["device", "stream", "file"] = "device"
    # Part of a device name (empty for the default device), a URL or a path.
    address: Annotated[
        str, describe_key("One of the sources above.", default_text="the system's default", secret=True)
    ] = field(default="", name="source")
    # The name in logs and alerts. Unlike `address`, it contains no password.
    display_name: str = "the default microphone"
    silence_is_fault: Annotated[
        bool, describe_key("Whether digital silence is a fault. Turn it off for a camera with a noise gate.")
    ] = field(default=True, name="zeros_are_deafness")
    ca_file: StreamCaFile | None = None
    certificate_file: StreamCertificateFile | None = None


class Place(Section, frozen=True):
    """A place is a microphone, a camera or both, and is one device in Home Assistant.

    MQTT topics use a slug of its name: `Küche` is `kuche`, and `Living Room` is `living_room`. A name with letters that
    have no ASCII form gets a checksum. Two names with one slug are refused. Daemons that share a broker need distinct
    place names.
    """

    name: str
    microphone: (
        Annotated[
            Microphone,
            describe_key("The audio source.", default_text="the system's default, or none beside a `camera`"),
        ]
        | None
    ) = Microphone()
    rules: Annotated[
        Rules, describe_key("Overrides the general `sounds`, key by key.", default_text="the general `sounds`")
    ] = field(default_factory=_load_default_rules, name="sounds")
    camera: Annotated[Camera, describe_key("The video source.")] | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that this place's sources can raise, whether enabled or not."""
        camera_support = self._get_camera_label_support()
        return tuple(label for label in self.rules if camera_support.get(label, self.microphone))

    def get_source_name(self, label: str) -> str:
        """Return the display name of the microphone or camera that raises `label`."""
        source = self.camera if label in self._get_camera_label_support() else self.microphone or self.camera
        return source.display_name if source else ""

    def _get_camera_label_support(self) -> dict[str, bool]:
        settings = self.camera.settings if self.camera else None
        return {
            labels.OVERCROWDING: bool(settings and settings.max_faces),
            labels.EMOTION_CLUSTER: bool(settings and settings.expressions),
            labels.FUSED_ALERT: bool(settings and self.microphone),
        }

    @property
    def slug(self) -> str:
        """The name in topics and IDs: lowercase ASCII letters, digits and `_`."""
        return create_slug(self.name)


def create_slug(name: str) -> str:
    """Return `name` in lowercase ASCII letters, digits and `_`."""
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    words = re.findall(r"[a-z0-9]+", unaccented)
    if not words or any(character.isalnum() and not character.isascii() for character in unaccented):
        # Without a checksum, all names in non-Latin scripts would have the same slug.
        words.append(f"{zlib.crc32(unaccented.encode(errors='replace')):08x}")
    return "_".join(words)


def _describe_host(description: str) -> object:
    return describe_key(
        description,
        pattern=r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F]*(:[0-9a-fA-F.]*){2,7}(%\w+)?",
        parse=str.strip,
        expected="a host name or an IP address, such as 192.168.1.5. Set the port with the key `port`",
    )


def _describe_topic(description: str) -> object:
    expected = "an MQTT topic with no spaces or wildcards, such as homeassistant"
    return describe_key(description, pattern=r"[\w.-]{1,64}(/[\w.-]{1,64}){0,7}", expected=expected)


def _parse_ip_address(text: str) -> str:
    return LOOPBACK_ADDRESS if text.strip() == "localhost" else str(ipaddress.ip_address(text.strip()))


class MqttConfig(Section, frozen=True):
    """The MQTT broker. Without this section, with nothing under it, or with `mqtt: off`, nothing is published.

    Under systemd, a non-empty credential named `mqtt-password` overrides both password keys.
    """

    host: Annotated[str, _describe_host("The broker's host name or IP address.")] = "localhost"
    port: Annotated[
        int, describe_key("The broker's TCP port.", ge=1, le=65535, default_text="1883, or 8883 with TLS")
    ] = MQTT_PORT
    username: Annotated[str, describe_key("Required with a password.")] | None = None
    password: Annotated[str, describe_key("The password. Use this or `password_file`.", secret=True)] | None = None
    password_file: Annotated[Path, describe_key("A file whose first line is the password.")] | None = None
    tls: Annotated[
        bool,
        describe_key(
            "Whether to use TLS. The broker's certificate and host name are always verified.",
            default_text="`on` if `port` is 8883 or a certificate is named",
        ),
    ] = False
    ca_file: Annotated[Path, describe_key("The CAs to trust, in PEM.", default_text="the system's CAs")] | None = None
    cert_file: Annotated[Path, describe_key("A client certificate, in PEM.")] | None = None
    key_file: Annotated[Path, describe_key("The unencrypted private key of `cert_file`, in PEM.")] | None = None


class HomeAssistantConfig(Section, frozen=True):
    """[Home Assistant](../guides/home-assistant.md) discovery and commands, which are on whenever `mqtt` is set.

    With `home_assistant: off`, the daemon publishes only alerts, health and status, and accepts no commands.
    """

    discovery_prefix: Annotated[str, _describe_topic("Home Assistant's MQTT discovery prefix.")] = "homeassistant"
    status_topic: Annotated[str, _describe_topic("The topic of Home Assistant's birth message, `online`.")] = (
        "homeassistant/status"
    )
    mute_minutes: Annotated[float, describe_key("How long a mute lasts. A restart also ends it.", ge=1, le=1440)] = 30.0


class WebConfig(Section, frozen=True):
    """The [web UI](../guides/web-ui.md): `on`, `off` or a section.

    Under systemd, a non-empty credential named `page-password` overrides both password keys.
    """

    port: Annotated[int, describe_key("The HTTP port.", ge=1, le=65535)] = 8130
    address: Annotated[
        str,
        describe_key(
            "An IP address of this machine, or `0.0.0.0` for all. Without a password, the web UI listens only on "
            "loopback, and logs that.",
            parse=_parse_ip_address,
            expected="an IP address of this machine, or 0.0.0.0 for all. Set the port with the key `port`",
        ),
    ] = LOOPBACK_ADDRESS
    password: Annotated[str, describe_key("The browser asks for it, with any user name.", secret=True)] | None = None
    password_file: (
        Annotated[
            Path,
            describe_key("Instead of `password`: a file, readable by the daemon, whose first line is the password."),
        ]
        | None
    ) = None
    host_name: (
        Annotated[str, _describe_host("One more accepted host name, such as a reverse proxy's. Requires a password.")]
        | None
    ) = None
    public_url: (
        Annotated[
            str,
            describe_key(
                "The web UI's address as a phone reaches it, such as a reverse proxy's. It is the base of an alert's "
                "`clip_url`, and its host name is accepted like `host_name`.",
                pattern=r"https?://([A-Za-z0-9_.-]{1,253}|\[[0-9a-fA-F:]{2,39}\])(:\d{1,5})?(/[A-Za-z0-9_./~%-]{0,200})?",
                expected="an http:// or https:// URL with no password or query, such as https://guard.example.org",
                default_text="built from `host_name` or `address`, and `port`",
                secret=True,
            ),
        ]
        | None
    ) = None
    ingress_proxy: (
        Annotated[
            str,
            describe_key(
                "The IP address of a proxy that authenticates its users itself, such as Home Assistant's ingress. Its "
                "requests need no password, and may show the web UI in a frame. Other clients still need the password.",
                parse=_parse_ip_address,
                expected="an IP address, such as 172.30.32.2",
            ),
        ]
        | None
    ) = None


class HistoryConfig(Section, frozen=True):
    """The retention of the [alert history](../guides/history.md). A lower limit takes effect after 24 hours."""

    keep_days: Annotated[float, describe_key("Older alerts and outages are deleted.", ge=1, le=3650)] = 90.0
    max_megabytes: Annotated[
        float,
        describe_key(
            "Above this size, the oldest entries are deleted. Other alerts never displace a smoke or CO alarm.",
            ge=20,
            le=10_000,
        ),
    ] = 100.0


class ClipsConfig(Section, frozen=True):
    """The retention of the [audio clip](../guides/web-ui.md#clips) of each alert: `on`, `off` or a section."""

    keep_days: Annotated[float, describe_key("Older clips are deleted, including marked ones.", ge=0.1, le=3650)] = 7.0
    max_megabytes: Annotated[
        float, describe_key("Above this total, the oldest clips are deleted, marked ones last.", ge=1, le=10_000)
    ] = 100.0


class Zone(Section, frozen=True):
    """The range of uncertain scores for which the device requests verification: `off`, or a section with both keys.

    A zone is widened to reach the label's threshold. `smoke_alarm` takes only `low`, because it never waits for a
    result at or above its threshold. A label that the verifier is not calibrated for is never verified.
    """

    low: Annotated[float, describe_key("Lower scores are ignored.", ge=0, le=1, example=0.2)]
    high: Annotated[
        float, describe_key("From this score, the device alerts without verification.", ge=0, le=1, example=0.8)
    ]


class SecondOpinionConfig(Section, frozen=True):
    """When to request a [second opinion](../guides/second-opinion.md): a mode alone, or a section with `mode`."""

    mode: Annotated[
        Literal["off", "light", "local", "worker"],
        describe_key(
            "`light` verifies on the device with YAMNet, if `edgeguard download` has installed it. `local` runs the "
            "worker's models on the device. `worker` sends the audio to a worker, and requires `mqtt`."
        ),
    ] = "light"
    deadline_seconds: Annotated[
        float,
        describe_key(
            "The timeout of a request, after which the device decides alone.", ge=0.25, le=MAX_DEADLINE_SECONDS
        ),
    ] = 1.0
    topology: Annotated[
        Literal["cascade", "parallel"],
        describe_key(
            "`parallel` verifies every score below a zone's `high`, once a second, so a worker receives all audio. The "
            "fusion rules are not calibrated for it, and some microwave ovens then raise `smoke_alarm`."
        ),
    ] = "cascade"
    # Only the zones that the file sets. The others come from the verifier's calibration.
    zones: Annotated[
        Mapping[str, Zone],
        describe_key(
            "A zone for each label that the audio models score.",
            default_text="those in [second-opinion.json](../../models/second-opinion.json)",
        ),
    ] = field(default_factory=dict)


class WorkerConfig(Section, frozen=True):
    """How requests are verified: by `edgeguard worker`, by `second_opinion: local` and by `scan --second-opinion`."""

    rule: (
        Annotated[
            FusionRuleName,
            describe_key(
                "The [fusion rule](../guides/second-opinion.md#fusion-rules).",
                default_text="the best on validation data",
            ),
        ]
        | None
    ) = None
    profile: Annotated[LexiconProfile, describe_key("How similar a caption must be to a term of the lexicon.")] = "low"
    lexicon: (
        Annotated[
            Path,
            describe_key(
                "A lexicon in the format of the default one, of 64 KiB at most.",
                default_text="[lexicon.json](../../edgeguard/verifier/text/lexicon.json)",
            ),
        ]
        | None
    ) = None
    captioner: Annotated[
        tuple[str, ...],
        describe_key(
            "The command of an [external captioner](../guides/second-opinion.md#external-captioner). It is split into "
            "arguments as a shell would split it, but runs without a shell.",
            parse=shlex.split,
            expected="a command with every quote closed and no trailing backslash",
            default_text="the built-in one",
            secret=True,
        ),
    ] = ()
    requests_per_second: Annotated[
        float, describe_key("A worker's rate limit for each broker user. A burst may be twice this.", ge=0.1, le=1000)
    ] = 10.0


def get_default_state_dir() -> Path:
    if systemd_directories := os.environ.get("STATE_DIRECTORY"):
        return Path(systemd_directories.split(":")[0])
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "edgeguard"


def build_default_places(rules: Rules) -> tuple[Place, ...]:
    return (Place(socket.gethostname(), rules=rules),)


class Config(Section, frozen=True):
    """The top level of the file. `rules` and `camera` are already merged into those of each place."""

    places: Annotated[
        tuple[Place, ...],
        describe_key("The places, by name.", default_text="one, named after the host, with the default microphone"),
    ] = field(default_factory=lambda: build_default_places(_load_default_rules()))
    rules: Annotated[
        Rules, describe_key("Which labels raise alerts, and their thresholds.", default_text="see [labels](labels.md)")
    ] = field(default_factory=_load_default_rules, name="sounds")
    notify: Annotated[
        tuple[NotifyConfig, ...], describe_key("Webhooks and push notifications.", default_text="none")
    ] = ()
    heartbeat: Annotated[HeartbeatConfig, describe_key("Lets an outside service notice a dead device.")] | None = None
    mqtt: Annotated[MqttConfig, describe_key("The MQTT broker.")] | None = None
    home_assistant: Annotated[HomeAssistantConfig, describe_key("The Home Assistant integration.")] | None = (
        HomeAssistantConfig()
    )
    state_dir: Annotated[
        Path,
        describe_key(
            "Holds the outbox, setting overrides, the alert history, marks, clips and downloaded models.",
            default_text="`$STATE_DIRECTORY`, else `edgeguard` in `$XDG_STATE_HOME` or `~/.local/state`",
        ),
    ] = field(default_factory=get_default_state_dir)
    device_id: (
        Annotated[
            str,
            describe_key(
                "Part of the MQTT client ID and of Home Assistant's IDs. A [backup](../guides/backup.md#the-device-id) "
                "keeps it on new hardware. Up to 32 letters, digits, `_` and `-`.",
                pattern=r"[A-Za-z0-9_-]{1,32}",
                expected="1 to 32 letters, digits, `_` or `-`",
                default_text="generated at the first start, and stored in `state_dir`",
            ),
        ]
        | None
    ) = None
    second_opinion: Annotated[
        SecondOpinionConfig, describe_key("Second-stage verification of uncertain scores.", default_text="`light`")
    ] = field(default_factory=SecondOpinionConfig)
    worker: Annotated[WorkerConfig, describe_key("The verifier's settings.")] = WorkerConfig()
    camera: Annotated[CameraSettings, describe_key("The general camera settings.")] = CameraSettings()
    page: Annotated[WebConfig, describe_key("The web UI.")] | None = None
    history: Annotated[HistoryConfig, describe_key("How long alerts are kept.")] = HistoryConfig()
    clips: Annotated[ClipsConfig, describe_key("Audio clips of alerts.", empty_is_off=True)] | None = None
    registry: labels.LabelRegistry = field(default_factory=labels.load_registry)
