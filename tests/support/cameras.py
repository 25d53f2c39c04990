"""RTSP servers on loopback: GStreamer's, and a scripted one with the defects of cheap cameras."""

import itertools
import re
import socketserver
import struct
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from tools.testing.audio import resample_to_frames, write_audio_file
from tools.testing.polling import find_free_port, is_listening, wait_until


class GStreamerCamera:
    """Plays `samples` from their start to each client, at /alaw, /mulaw and /aac. /mute has only video.

    /lossy-alaw and so on drop 20% of the audio packets. With `tls_paths`, a certificate and its key, it serves rtsps.
    """

    def __init__(self, directory, samples, tls_paths=()):
        self.port = find_free_port()
        self._scheme = "rtsps" if tls_paths else "rtsp"
        self._paths = (
            write_audio_file(
                directory / "camera.aac", resample_to_frames(samples, 48_000, 2), 48_000, "aac", bit_rate=320_000
            ),
            write_audio_file(directory / "camera.wav", resample_to_frames(samples, 8000), 8000),
            *tls_paths,
        )
        self.start()

    def build_url(self, path, password="s3cret%2Fpw"):
        return f"{self._scheme}://admin:{password}@127.0.0.1:{self.port}/{path}"

    def start(self):
        script = Path(__file__).with_name("gstreamer_camera.py")
        self.process = subprocess.Popen(["/usr/bin/python3", script, str(self.port), *self._paths])
        wait_until(lambda: is_listening(self.port), "the RTSP server to start")

    def close(self):
        self.process.kill()
        self.process.wait()


_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\n"
    "m=video 0 RTP/AVP 26\r\na=control:video\r\nm=audio 0 RTP/AVP 8\r\na=control:audio\r\n"
)
_PCMA_PAYLOAD_TYPE = 8
_JPEG_PAYLOAD_TYPE = 26
_MARKER_BIT = 0x80
# RTP starts at a random timestamp. This one wraps around after 0.6 s of audio.
_INITIAL_TIMESTAMP = 2**32 - 5000


class ScriptedRtspServer(socketserver.ThreadingTCPServer):
    """Supports only RTP over TCP, and plays only if the video track is set up too.

    Each connection takes the next of `scripts`. Bytes are sent as the whole reply, and b"" closes the connection at
    once. Any other script has an item for each 40 ms of stream time: "audio", "video", or None for a lost packet.
    One item is sent every `interval_seconds`, after which the connection stays open and idle.
    """

    daemon_threads = True

    def __init__(self, scripts, interval_seconds=0.01, tls_context=None):
        super().__init__(("127.0.0.1", 0), _RtspSession)
        self.scripts = iter(scripts)
        self.interval_seconds = interval_seconds
        self.connection_count = 0
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'rtsps' if tls_context else 'rtsp'}://127.0.0.1:{self.server_address[1]}/live"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _RtspSession(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connection_count += 1
        script = next(self.server.scripts)
        with suppress(OSError):
            if isinstance(script, bytes):
                if script:
                    self.request.recv(4096)
                    self.wfile.write(script)
                return
            channels = self._answer_requests()
            if "video" in channels:
                self._play_script(script, channels)
            self.rfile.read()

    def _answer_requests(self):
        """Answer up to PLAY, and return the interleaved channel of each track that was set up."""
        channels = {}
        while request := b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode():
            method, url, _ = request.split(maxsplit=2)
            status, headers, body = "200 OK", ["Session: 1", re.search(r"CSeq: \d+", request)[0]], ""
            if method == "DESCRIBE":
                body = _SDP
                headers += ["Content-Type: application/sdp", f"Content-Length: {len(body)}"]
            elif method == "SETUP" and (interleaved := re.search(r"interleaved=(\d+)-\d+", request)):
                channels[url.rpartition("/")[2]] = int(interleaved[1])
                headers.append(f"Transport: RTP/AVP/TCP;unicast;{interleaved[0]}")
            elif method == "SETUP":
                status = "461 Unsupported Transport"
            self.wfile.write("\r\n".join([f"RTSP/1.0 {status}", *headers, "", body]).encode())
            if method == "PLAY":
                break
        return channels

    def _play_script(self, script, channels):
        started_at = time.monotonic()
        for index, item in enumerate(script):
            time.sleep(max(0, started_at + index * self.server.interval_seconds - time.monotonic()))
            if item == "audio":
                self._send_packet(channels["audio"], _PCMA_PAYLOAD_TYPE, index, index * 320, bytes(range(160)) * 2)
            elif item == "video":
                # RFC 2435: one whole frame of 64 by 48 pixels.
                frame = bytes([0, 0, 0, 0, 1, 50, 8, 6, 0, 0])
                self._send_packet(channels["video"], _MARKER_BIT | _JPEG_PAYLOAD_TYPE, index, index * 3600, frame)

    def _send_packet(self, channel, payload_type, sequence_number, timestamp, payload):
        timestamp = (_INITIAL_TIMESTAMP + timestamp) % 2**32
        packet = struct.pack("!BBHII", 0x80, payload_type, sequence_number % 65536, timestamp, channel) + payload
        self.wfile.write(struct.pack("!cBH", b"$", channel, len(packet)) + packet)
