"""Opens the audio source that a config names."""

from edgeguard.config.schema import Microphone
from edgeguard.sources.microphone import Microphones
from edgeguard.sources.pacing import play_in_real_time
from edgeguard.sources.resampler import Captures


def open_source(microphones: Microphones, microphone: Microphone) -> Captures:
    # FFmpeg's libraries are large, so they are imported only for the kinds that need them.
    match microphone.kind:
        case "device":
            return microphones.open_device(microphone.address)
        case "stream":
            from edgeguard.sources.rtsp import read_stream

            return read_stream(microphone)
        case "file":
            from edgeguard.sources.ffmpeg import read_file

            return play_in_real_time(read_file(microphone.address))
