import pytest
from hypothesis import given
from hypothesis import strategies as st

SOURCE_KEYS = ("microphone", "camera")


@pytest.mark.parametrize(
    ("text", "kind", "display_name"),
    [
        ("ALC892 Analog/Digital", "device", "ALC892 Analog/Digital"),
        ("'USB2.0 Mic: Audio (hw:1,0)'", "device", "USB2.0 Mic: Audio (hw:1,0)"),
        ("sysdefault:CARD=Device", "device", "sysdefault:CARD=Device"),
        ("dsnoop:1", "device", "dsnoop:1"),
        ("alarm.WAV", "file", "alarm.WAV"),
        ("clips/12:30.wav", "file", "clips/12:30.wav"),
        ("./cam.local/a.wav", "file", "./cam.local/a.wav"),
        ("/srv/sound", "file", "/srv/sound"),
        ("RTSP://admin:hunter@2@cam.local:554/user=admin&password=hunter", "stream", "rtsp://cam.local:554"),
    ],
)
def test_microphone_source_is_classified_without_password(load_text, text, kind, display_name):
    config = load_text(f"places:\n  hall:\n    microphone: {text}\n")
    assert (config.places[0].microphone.kind, config.places[0].microphone.display_name) == (kind, display_name)
    assert "hunter" not in repr(config)


@pytest.mark.parametrize(
    ("text", "kind", "display_name"),
    [
        ("picamera2", "picamera2", "picamera2"),
        ("Picamera2:1", "picamera2", "Picamera2:1"),
        ("/dev/video0", "device", "/dev/video0"),
        ("/dev/v4l/by-id/usb-cam-video-index0", "device", "/dev/v4l/by-id/usb-cam-video-index0"),
        ("/dev/v4l/by-path/pci-0000:00:14.0-usb-0:1", "device", "/dev/v4l/by-path/pci-0000:00:14.0-usb-0:1"),
        ("rtsp://ann:hunter2@cam:554/live?key=hunter2", "stream", "rtsp://cam:554"),
        ("hall.mp4", "file", "hall.mp4"),
    ],
)
def test_camera_source_is_classified_without_password(load_text, text, kind, display_name):
    [place] = load_text(f"places: {{hall: {{camera: '{text}'}}}}").places
    assert (place.camera.kind, place.get_source_name("overcrowding")) == (kind, display_name)
    assert "hunter2" not in repr(place)


@pytest.mark.parametrize("key", SOURCE_KEYS)
@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1:8554/user=admin&password=hunter&stream=0.sdp",
        "192.168.1.5/user=admin_password=hunter_channel=1_stream=0.sdp",
        "192.168.1.5:7441/hunter?enableSrtp",
        "[fe80::1]:554/hunter.sdp",
        "cam.local/hunter.sdp",
        "cam.local:554",
        "localhost/hunter",
        "nvr:7447/hunter",
        "nvr/live?key=hunter",
        "hunter@nvr/live.sdp",
        "//nvr/hunter.sdp",
        "camera/admin/hunter/live.sdp",
        "camera/admin/hunter/live.SDP?channel",
        "rtsp//nvr/hunter.sdp",
        "rtsp:nvr/hunter.sdp",
        "/user=admin&password=hunter&stream=0.sdp",
    ],
)
def test_url_without_scheme_is_refused_without_password(get_load_error, key, address):
    for value in (f"'{address}'", f"{{source: '{address}'}}"):
        message = get_load_error(f"places:\n  hall:\n    {key}: {value}\n")
        assert f"line 3: places.hall.{key}" in message and "URL without a scheme" in message
        assert "hunter" not in message


@given(
    key=st.sampled_from(SOURCE_KEYS),
    user=st.sampled_from(["", "admin@", "admin:hunter@"]),
    host=st.sampled_from(["10.0.0.2", "[::1]", "cam", "front-door.example.org"]),
    port=st.sampled_from(["", ":554"]),
    path=st.sampled_from(["/pwd=hunter", "/a?u=b&p=hunter", "?auth=hunter", "/a b/password=hunter"]),
    extension=st.sampled_from(["", ".sdp", ".mp4"]),
)
def test_any_url_without_scheme_is_refused_without_password(get_load_error, key, user, host, port, path, extension):
    assert "hunter" not in get_load_error(f"places: {{a: {{{key}: '{user}{host}{port}{path}{extension}'}}}}")


@pytest.mark.parametrize("path", ["clips.old/a.mp4", "data/label=dog/a.mp4"])
def test_existing_file_that_resembles_url_is_a_file(load_text, tmp_path, path):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).touch()
    [place] = load_text(f"places: {{hall: {{microphone: {path}, camera: {path}}}}}").places
    assert place.microphone.address == place.camera.address == str(tmp_path / path)


@pytest.mark.parametrize("key", SOURCE_KEYS)
@pytest.mark.parametrize("tls_key", ["ca_file", "certificate_file"])
def test_tls_file_is_accepted_only_for_rtsps(load_text, get_load_error, tmp_path, key, tls_key):
    text = f"places: {{hall: {{{key}: {{source: 'RTSPS://cam/live', {tls_key}: cam.pem}}}}}}"
    assert getattr(getattr(load_text(text).places[0], key), tls_key) == tmp_path / "cam.pem"
    assert f"{key}.{tls_key} needs an rtsps:// source" in get_load_error(text.replace("RTSPS", "rtsp"))


@pytest.mark.parametrize("key", SOURCE_KEYS)
@pytest.mark.parametrize(
    "suffix", [";user=admin;password=hunter", "&password=hunter", " hunter", ",hunter", "%2Fhunter"]
)
@pytest.mark.parametrize("host", ["192.168.1.5", "cam:554", "[::1]"])
def test_url_with_invalid_host_is_refused_without_password(get_load_error, key, host, suffix):
    message = get_load_error(f"places: {{hall: {{{key}: 'rtsp://{host}{suffix}'}}}}")
    assert "a URL like" in message and "hunter" not in message
