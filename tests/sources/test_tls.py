import itertools
import shlex
import ssl
import subprocess
import time
from contextlib import closing

import pytest

from edgeguard.config.camera import Camera
from edgeguard.config.schema import Microphone
from edgeguard.errors import SourceError
from edgeguard.sources.rtsp import read_stream
from edgeguard.sources.video import open_camera
from tests.support.cameras import GStreamerCamera, ScriptedRtspServer
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import build_scene

SIGNED_BY_CA = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
CERTIFICATE_OPTIONS = {
    "ca": "-subj /CN=ca",
    "self_signed": "-subj '/O=Vendor/CN=Camera 1'",
    "impostor": "-subj '/O=Vendor/CN=Camera 1'",
    "nameless": "-subj /O=Vendor",
    "loopback": f"-subj /CN=camera {SIGNED_BY_CA} -addext subjectAltName=IP:127.0.0.1",
    "other_host": f"-subj /CN=camera {SIGNED_BY_CA} -addext subjectAltName=DNS:*.vendor.example",
}


def run_openssl(arguments, directory):
    subprocess.run(["openssl", *shlex.split(arguments)], cwd=directory, check=True, capture_output=True)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A directory with NAME.pem and NAME.key for each of CERTIFICATE_OPTIONS, and for `expired`."""
    directory = tmp_path_factory.mktemp("certificates")
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name, options in CERTIFICATE_OPTIONS.items():
        run_openssl(f"req -x509 {new_key} -days 2 -keyout {name}.key -out {name}.pem {options}", directory)
    # Before OpenSSL 3.4, only `ca` can set the dates.
    (directory / "index").touch()
    (directory / "ca.conf").write_text(
        "[s]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\npolicy=p\n[p]\nCN=supplied"
    )
    run_openssl(f"req {new_key} -keyout expired.key -out expired.csr -subj /CN=camera", directory)
    run_openssl(
        "ca -batch -config ca.conf -name s -md sha256 -selfsign -keyfile expired.key -in expired.csr -out expired.pem "
        "-startdate 20000101000000Z -enddate 20010101000000Z",
        directory,
    )
    return directory


@pytest.fixture
def start_server(certificates, exit_stack):
    def start_with_certificate(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates / f"{name}.pem", certificates / f"{name}.key")
        scripts = (itertools.repeat("audio") for _ in itertools.count())
        return exit_stack.enter_context(closing(ScriptedRtspServer(scripts, 0.001, context)))

    return start_with_certificate


def read_first_capture(url, directory=None, **file_names):
    paths = {key: directory / name for key, name in file_names.items()}
    with closing(read_stream(Microphone("stream", url, "camera", **paths))) as captures:
        return next(captures)


def test_real_server_with_pinned_self_signed_certificate_gives_audio_and_video(
    certificates, tmp_path, exit_stack, write_config
):
    pin = certificates / "self_signed.pem"
    server = exit_stack.enter_context(
        closing(GStreamerCamera(tmp_path, build_scene(5), (pin, pin.with_suffix(".key"))))
    )
    url = server.build_url("alaw")
    with closing(open_camera(Camera("stream", url, "camera", certificate_file=pin), time.monotonic)) as frames:
        assert next(frames).width == 64
    with pytest.raises(SourceError, match="self-signed"):
        next(open_camera(Camera("stream", url, "camera"), time.monotonic))
    places = f"a: {{microphone: {{source: '{url}', certificate_file: {pin}}}}}, b: {{microphone: '{url}'}}"
    output = run_edgeguard("check", "-c", write_config(f"places: {{{places}}}")).stdout
    assert f"ok   place a: rtsps://127.0.0.1:{server.port} gives sound" in output
    assert f"FAIL place b: rtsps://127.0.0.1:{server.port}: the server's certificate is self-signed" in output
    assert "s3cret" not in output


def test_certificate_from_a_system_ca_is_accepted_by_default(start_server, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))
    assert read_first_capture(start_server("loopback").url).rate_hz == 8000


@pytest.mark.parametrize(
    ("served", "file_names"),
    [
        ("loopback", {"ca_file": "ca.pem"}),
        ("loopback", {"certificate_file": "loopback.pem"}),
        ("other_host", {"certificate_file": "other_host.pem"}),
    ],
)
def test_certificate_that_matches_the_configured_file_is_accepted(start_server, certificates, served, file_names):
    assert read_first_capture(start_server(served).url, certificates, **file_names).rate_hz == 8000


@pytest.mark.parametrize(
    ("served", "file_names", "message"),
    [
        ("self_signed", {}, "self-signed.*certificate_file"),
        ("loopback", {}, "not signed by a CA that this system trusts.*ca_file"),
        ("loopback", {"ca_file": "impostor.pem"}, "not signed by the CA in ca_file"),
        ("other_host", {"ca_file": "ca.pem"}, "another host name.*certificate_file"),
        ("impostor", {"certificate_file": "self_signed.pem"}, "not the one in certificate_file"),
        ("other_host", {"certificate_file": "ca.pem"}, "not the one in certificate_file"),
        ("expired", {"certificate_file": "expired.pem"}, "certificate has expired"),
        ("nameless", {"certificate_file": "nameless.pem"}, "has no common name"),
        ("loopback", {"ca_file": "absent.pem"}, "cannot read .*absent.pem"),
        ("loopback", {"certificate_file": "loopback.key"}, "no certificate in PEM format"),
    ],
)
def test_untrusted_certificate_is_rejected_with_cause(start_server, certificates, served, file_names, message):
    with pytest.raises(SourceError, match=message):
        read_first_capture(start_server(served).url, certificates, **file_names)


def test_rtsps_url_of_a_plain_port_is_rejected_with_cause(exit_stack):
    server = exit_stack.enter_context(
        closing(ScriptedRtspServer(itertools.repeat(b"RTSP/1.0 400 Bad Request\r\n\r\n")))
    )
    with pytest.raises(SourceError, match="TLS port"):
        read_first_capture(server.url.replace("rtsp:", "rtsps:"))
