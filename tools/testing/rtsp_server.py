"""Serves an MP4 over RTSP. It runs under the system's Python, which has GStreamer's bindings: PORT FILE [audio]"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

port, path, *flags = sys.argv[1:]
AUDIO = "file.audio_0 ! queue ! rtpmp4gpay name=pay1 pt=97" if "audio" in flags else ""

Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f'( filesrc location="{path}" ! qtdemux name=file file.video_0 ! queue ! rtph264pay name=pay0 pt=96 {AUDIO} )'
)
server.get_mount_points().add_factory("/video", factory)
server.attach(None)
GLib.MainLoop().run()
