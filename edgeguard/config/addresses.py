"""Classifies the `source` of a microphone or camera as a device, a stream or a file."""

import os
import re
from urllib.parse import urlsplit

from edgeguard.config.camera import Camera
from edgeguard.config.schema import Microphone
from edgeguard.config.yaml_parser import ConfigNode

CAMERA_SOURCES = "picamera2, a device such as /dev/video0, an rtsp:// URL, or a video file"

_URL_FORMAT = "a URL like rtsp://user:password@host:554/path. In a password, write / ? # as %2F %3F %23"
_URL = re.compile(r":/|:.*@")
_URL_WITHOUT_SCHEME = re.compile(
    r"""
      ^ (//|rtsps?[:;/])                                    # A missing or mistyped scheme.
    | ^ ([^\s/]+@)? (\d+(\.\d+){3} | \[[\da-f:.]+\]) (:\d+)? ([/?]|$)  # An IP address.
    | ^ ([^\s/]+@)? [\w.-]+ :\d+ [/?]                       # A host, a port and a path.
    | ^ ([^\s/]+@)? (localhost | [\w-]+(\.[\w-]+)+) :\d+ $  # A host and a port. `hw:1` is a device.
    | ^ ([^\s/]+@)? (localhost | ([\w-]+\.)+[a-z]{2,}) [/?] # A domain name and a path.
    | ^ [^\s/]+ @ [\w.-]+ [/?]                              # A user, a host and a path.
    | ^ [\w-]+ [/?] \S* =                                   # A host and parameters.
    | \.sdp ([?&;]|$)                                       # The path of a stream.
    | (pass(word|wd)?|pwd|token)=                           # A credential anywhere.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\da-f:.]+(%[\w.-]+)?\])(:\d*)?", re.IGNORECASE)
_FILE_PATH = re.compile(r"^(/|\.\.?/|~/)|\.([a-z][a-z0-9]{1,3}|3gp)$", re.IGNORECASE)


def parse_microphone_source(node: ConfigNode) -> Microphone:
    text = node.get_text().strip()
    if _is_url(node):
        return Microphone("stream", *_parse_stream_url(node))
    if _FILE_PATH.search(text):
        return Microphone("file", str(node.get_path()), text)
    if re.fullmatch(r"(plug)?hw:\d+(,\d+)?|\d{1,2}", text):
        node.raise_error(
            f"is {text}, a card number, which can change at each boot. Use part of a name that `edgeguard check` lists."
        )
    return Microphone("device", text, text)


def parse_camera_source(node: ConfigNode) -> Camera | None:
    text = node.get_text().strip()
    if node.is_off:
        return None
    if match := re.fullmatch(r"picamera2(?::(\d))?", text, re.IGNORECASE):
        return Camera("picamera2", match[1] or "0", text)
    if _is_url(node):
        return Camera("stream", *_parse_stream_url(node))
    if re.match(r"/dev/(video|v4l/)", text):
        return Camera("device", text, text)
    if not _FILE_PATH.search(text):
        node.raise_invalid_value(CAMERA_SOURCES)
    return Camera("file", str(node.get_path()), text)


def _is_url(node: ConfigNode) -> bool:
    """Return True for a URL, valid or not. Device names and paths are logged, so they must never contain a password."""
    if _URL.search(node.get_text()):
        return True
    # An existing file such as `clips.old/a.wav` is a file, although it resembles a domain name and a path.
    return bool(_URL_WITHOUT_SCHEME.search(node.get_text().strip())) and not os.path.exists(node.get_path())


def _parse_stream_url(node: ConfigNode) -> tuple[str, str]:
    """Return the RTSP URL with its scheme in lowercase, and its display name."""
    url = node.get_text().strip()
    if not _URL.search(url):
        node.raise_error(
            f"looks like a URL without a scheme, and no file has that name. Start it with rtsp:// or rtsps://: "
            f"it must be {_URL_FORMAT}."
        )
    try:
        parts = urlsplit(url)
        _ = parts.port  # urlsplit validates the port only when it is read.
    except ValueError:
        node.raise_invalid_value(_URL_FORMAT, secret=True)
    host_and_port = parts.netloc.rpartition("@")[2]
    is_host_valid = _HOST_AND_PORT.fullmatch(host_and_port) and url.count("@") == parts.netloc.count("@")
    if parts.scheme not in ("rtsp", "rtsps") or not is_host_valid:
        node.raise_invalid_value(_URL_FORMAT, secret=True)
    # Some cameras take the password in the path or the query, so the display name has only the host and port.
    return parts.scheme + url[len(parts.scheme) :], f"{parts.scheme}://{host_and_port}"
