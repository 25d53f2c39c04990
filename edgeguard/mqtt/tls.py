"""Builds the TLS context for the broker connection."""

import ssl

from edgeguard.config.schema import MqttConfig
from edgeguard.errors import ConfigError


def create_tls_context(mqtt: MqttConfig) -> ssl.SSLContext:
    """Return a context that verifies the broker's certificate chain and host name."""
    path = mqtt.ca_file
    try:
        context = ssl.create_default_context(cafile=mqtt.ca_file)
        if path := mqtt.cert_file:
            # Without `password`, OpenSSL would prompt on the terminal and block.
            context.load_cert_chain(mqtt.cert_file, mqtt.key_file, password="")
    except OSError as error:
        cause = "it must be PEM, with an unencrypted key" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"cannot use the certificate {path}: {cause}.") from None
    # Python 3.13 turned on strict RFC 5280 checks. They reject a CA without the keyUsage extension, such as the one
    # that `man mosquitto-tls` creates, so an OS upgrade would stop all alerts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
