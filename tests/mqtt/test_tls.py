import subprocess

import pytest

from edgeguard.config.schema import MqttConfig
from edgeguard.errors import BrokerError, ConfigError
from edgeguard.mqtt.probe import probe_broker
from edgeguard.mqtt.session import Endpoint

NEW_KEY_OPTIONS = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"


def run_openssl(directory, arguments):
    subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True, capture_output=True)


def create_ca(directory, name):
    """As in `man mosquitto-tls`: the certificate has no keyUsage extension."""
    options = f"-days 2 -extensions v3_ca -subj /CN={name} -keyout {name}.key -out {name}.crt"
    run_openssl(directory, f"req -new -x509 {NEW_KEY_OPTIONS} {options}")
    return directory / f"{name}.crt"


def create_certificate(directory, name, common_name):
    """As in `man mosquitto-tls`: the certificate is signed by ca.crt, and has no subjectAltName."""
    run_openssl(directory, f"req -new {NEW_KEY_OPTIONS} -subj /CN={common_name} -keyout {name}.key -out {name}.csr")
    run_openssl(directory, f"x509 -req -in {name}.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out {name}.crt -days 2")
    return directory / f"{name}.crt", directory / f"{name}.key"


def connect_with_tls(host, port, **keys):
    return probe_broker(Endpoint.from_config(MqttConfig(host, port, tls=True, **keys)))


def test_tls_with_ca_from_mosquitto_manual_connects_and_verifies_chain_and_host(stopped_broker, tmp_path):
    ca_file, other_ca_file = create_ca(tmp_path, "ca"), create_ca(tmp_path, "other")
    cert_file, key_file = create_certificate(tmp_path, "server", "localhost")
    port = stopped_broker.start(f"cafile {ca_file}", f"certfile {cert_file}", f"keyfile {key_file}").port
    assert connect_with_tls("localhost", port, ca_file=ca_file).limits.retain_available
    for host, untrusted_ca_file in (("localhost", other_ca_file), ("localhost", None), ("127.0.0.1", ca_file)):
        with pytest.raises(BrokerError, match="not trusted"):
            connect_with_tls(host, port, ca_file=untrusted_ca_file)


def test_tls_broker_requiring_client_certificate_accepts_only_with_one(stopped_broker, tmp_path):
    """One self-signed certificate serves as the CA's, the broker's and the client's."""
    options = "-days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    run_openssl(tmp_path, f"req -x509 {NEW_KEY_OPTIONS} {options}")
    cert_file, key_file = tmp_path / "cert.pem", tmp_path / "key.pem"
    settings = (f"cafile {cert_file}", f"certfile {cert_file}", f"keyfile {key_file}", "require_certificate true")
    port = stopped_broker.start(*settings).port
    assert connect_with_tls("127.0.0.1", port, ca_file=cert_file, cert_file=cert_file, key_file=key_file)
    with pytest.raises(BrokerError):
        connect_with_tls("127.0.0.1", port, ca_file=cert_file)


def test_endpoint_with_invalid_certificate_names_the_file(tmp_path):
    (tmp_path / "ca.pem").write_text("not PEM")
    with pytest.raises(ConfigError, match=r"ca\.pem: it must be PEM"):
        Endpoint.from_config(MqttConfig(tls=True, ca_file=tmp_path / "ca.pem"))
