"""Certificate verification for rtsps:// streams. FFmpeg always verifies; this module tells it what to trust."""

import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from edgeguard.config.camera import Camera
from edgeguard.config.schema import Microphone
from edgeguard.errors import SourceError

_DEFAULT_PORT = 322
# For a Python that was built elsewhere, whose OpenSSL does not know the distribution's bundle.
_SYSTEM_CA_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/cert.pem", "/etc/ssl/cert.pem")
# OpenSSL's X509_V_ERR_ values.
_VALIDITY_PERIOD_ERRORS = (9, 10)
_SELF_SIGNED_ERROR = 18
_HOST_MISMATCH_ERRORS = (62, 64)

_PIN_MISMATCH = "the server's certificate is not the one in certificate_file. If it was renewed, save the new one"


def build_ffmpeg_options(source: Microphone | Camera, timeout_seconds: float) -> dict[str, str]:
    """Return the options that make FFmpeg verify the server of `source`.

    The GnuTLS in PyAV's wheels looks only in /etc/pki/tls/cert.pem, so the system's CAs have to be named too.
    """
    options = {"tls_verify": "1", "ca_file": str(_find_trust_file(source))}
    if source.certificate_file:
        # FFmpeg cannot skip the host name check, and a camera's own certificate seldom names its address.
        options["verifyhost"] = _get_subject_name(_fetch_verified_certificate(source, timeout_seconds))
    return options


def diagnose_failure(source: Microphone | Camera, timeout_seconds: float) -> str:
    """Repeat the handshake to learn why it failed, since FFmpeg reports every TLS failure as EIO."""
    try:
        _fetch_verified_certificate(source, timeout_seconds)
    except SourceError as error:
        return str(error)
    return "the TLS connection failed. If this persists, pin the server's certificate with certificate_file"


def _find_trust_file(source: Microphone | Camera) -> Path:
    if configured := source.certificate_file or source.ca_file:
        return configured
    for name in (ssl.get_default_verify_paths().cafile, *_SYSTEM_CA_FILES):
        if name and Path(name).is_file():
            return Path(name)
    raise SourceError("this system has no CA certificates. Install ca-certificates, or set ca_file or certificate_file")


def _fetch_verified_certificate(source: Microphone | Camera, timeout_seconds: float) -> dict[str, Any]:
    """Complete a handshake, send nothing, and return the server's decoded certificate."""
    context, url = _create_context(source), urlsplit(source.address)
    try:
        with (
            socket.create_connection((url.hostname, url.port or _DEFAULT_PORT), timeout_seconds) as connection,
            context.wrap_socket(connection, server_hostname=url.hostname) as tls_socket,
        ):
            certificate, der_bytes = tls_socket.getpeercert(), tls_socket.getpeercert(binary_form=True)
    except ssl.SSLCertVerificationError as error:
        raise SourceError(_describe_verification_error(error, source)) from None
    except (ssl.SSLEOFError, ConnectionResetError):
        raise SourceError("the server closed the connection during the TLS handshake. Is this its TLS port?") from None
    except ssl.SSLError as error:
        raise SourceError(f"the TLS handshake failed ({error.reason}). Is this the server's TLS port?") from None
    except TimeoutError:
        raise SourceError(f"the server did not complete a TLS handshake in {timeout_seconds:g} s") from None
    except OSError as error:
        raise SourceError(str(error.strerror).lower()) from None
    assert certificate is not None and der_bytes
    # Otherwise a CA in certificate_file would admit all that it has signed, under any host name.
    if source.certificate_file and not _contains_certificate(source.certificate_file, der_bytes):
        raise SourceError(_PIN_MISMATCH)
    return certificate


def _create_context(source: Microphone | Camera) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Python's default list lacks the RSA key exchange of older cameras, which FFmpeg accepts.
    context.set_ciphers("DEFAULT")
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.check_hostname = source.certificate_file is None
    path = _find_trust_file(source)
    try:
        context.load_verify_locations(path)
    except ssl.SSLError:
        raise SourceError(f"{path} holds no certificate in PEM format") from None
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
    return context


def _contains_certificate(pem_path: Path, der_bytes: bytes) -> bool:
    return b"".join(ssl.DER_cert_to_PEM_cert(der_bytes).encode().split()) in b"".join(pem_path.read_bytes().split())


def _describe_verification_error(error: ssl.SSLCertVerificationError, source: Microphone | Camera) -> str:
    if error.verify_code in _VALIDITY_PERIOD_ERRORS:
        return f"the server's {error.verify_message}. Check this machine's clock, or renew the certificate"
    if source.certificate_file:
        return _PIN_MISMATCH
    if error.verify_code == _SELF_SIGNED_ERROR:
        return "the server's certificate is self-signed. Save it, and pin it with certificate_file"
    if error.verify_code in _HOST_MISMATCH_ERRORS:
        return "the server's certificate is for another host name. Use that name, or pin it with certificate_file"
    issuer = "the CA in ca_file" if source.ca_file else "a CA that this system trusts"
    return (
        f"the server's certificate is not signed by {issuer} ({error.verify_message}). "
        "Name its CA with ca_file, or pin it with certificate_file"
    )


def _get_subject_name(certificate: dict[str, Any]) -> str:
    """Return a host name for which `certificate` is valid."""
    names = [value for kind, value in certificate.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [value for entry in certificate["subject"] for key, value in entry if key == "commonName"]
    if not names:
        raise SourceError("the certificate in certificate_file has no common name or alternative name. Reissue it")
    return str(names[0]).replace("*", "any")
