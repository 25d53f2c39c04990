"""GStreamer's RTSP server. It runs under the system's Python, which has the bindings.

Arguments: PORT AAC_FILE WAV_FILE [CERTIFICATE_FILE KEY_FILE]
"""

import random
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gio, GLib, Gst, GstRtspServer  # noqa: E402

port, aac_path, wav_path, *tls_paths = sys.argv[1:]
VIDEO = "videotestsrc ! video/x-raw,format=I420,width=64,height=48,framerate=5/1 ! jpegenc ! rtpjpegpay name=pay0"
PCM = f'filesrc location="{wav_path}" ! wavparse ! audioconvert'
ALAW = f"{PCM} ! alawenc ! rtppcmapay name=pay1 min-ptime=20000000 max-ptime=20000000"
AUDIO_BY_PATH = {
    "alaw": ALAW,
    "mulaw": f"{PCM} ! mulawenc ! rtppcmupay name=pay1",
    "aac": f'filesrc location="{aac_path}" ! aacparse ! rtpmp4gpay name=pay1 pt=97',
    "mute": "",
}
LOSS_FRACTION = 0.2


def install_packet_loss(_factory, media):
    rng = random.Random(0)
    media.get_element().get_by_name("pay1").get_static_pad("src").add_probe(
        Gst.PadProbeType.BUFFER,
        lambda *_: Gst.PadProbeReturn.DROP if rng.random() < LOSS_FRACTION else Gst.PadProbeReturn.OK,
    )


def mount_factory(path, audio):
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(f"( {VIDEO} {audio} )")
    permissions = GstRtspServer.RTSPPermissions()
    for permission in ("media.factory.access", "media.factory.construct"):
        permissions.add_permission_for_role("viewer", permission, True)
    factory.set_permissions(permissions)
    server.get_mount_points().add_factory(f"/{path}", factory)
    return factory


Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
token = GstRtspServer.RTSPToken()
token.set_string("media.factory.role", "viewer")
auth = GstRtspServer.RTSPAuth()
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", "s3cret/pw"), token)
if tls_paths:
    auth.set_tls_certificate(Gio.TlsCertificate.new_from_files(*tls_paths))
server.set_auth(auth)
for path, audio in AUDIO_BY_PATH.items():
    mount_factory(path, audio)
    mount_factory(f"lossy-{path}", audio).connect("media-configure", install_packet_loss)
server.attach(None)
GLib.MainLoop().run()
