"""Errors that a user can fix. Each message states the cause, and contains no password."""


class EdgeguardError(Exception):
    """Printed as one message, with no traceback."""


class ConfigError(EdgeguardError):
    """The config, or a file that it names, is invalid."""


class ModelError(EdgeguardError):
    """A model cannot be loaded."""


class SourceError(EdgeguardError):
    """A microphone, camera, stream or file cannot be read."""


class StoreError(EdgeguardError):
    """A database cannot be read or written."""


class MarkError(EdgeguardError):
    """An alert cannot be marked as a false alarm, or a mark cannot be removed."""


class CommandError(EdgeguardError):
    """A message on a command topic is invalid."""


class BrokerError(EdgeguardError):
    """The broker is unreachable, or refused the connection."""


class RequestError(EdgeguardError):
    """A verification request or result is invalid."""
