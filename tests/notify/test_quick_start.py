import io
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile

from tools.testing.alsa import AlsaMicrophones
from tools.testing.audio import build_scene
from tools.testing.ntfy import fetch_url
from tools.testing.polling import wait_until
from tools.training.audio.synthetic_household import synthesize_doorbell

GUIDE = Path(__file__).parents[2] / "docs/guides/notifications.md"


def test_three_lines_of_the_guide_send_doorbell_and_its_clip_to_ntfy(tmp_path, run_daemon, ntfy, exit_stack):
    example = re.search(r"```yaml\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    config, replacement_count = re.subn(r'ntfys://[^"]+', ntfy.get_apprise_url("home"), example)
    assert replacement_count == 1 and len(config.splitlines()) == 3
    bells = [synthesize_doorbell(np.random.default_rng(seed)) for seed in range(3)]
    scene = build_scene(*(part for bell in bells for part in (2.0, 0.2 * bell / np.abs(bell).max())))
    microphones = exit_stack.enter_context(closing(AlsaMicrophones(tmp_path, scene)))
    with open(microphones.environment["ALSA_CONFIG_PATH"], "a") as alsa_config:
        alsa_config.write(f'pcm.default "{microphones.names[0]}"\n')
    run_daemon(config, **microphones.environment)

    def list_doorbell_messages():
        return [message for message in ntfy.fetch_messages("home") if ": Doorbell" in message["title"]]

    alert, clip = wait_until(lambda: len(list_doorbell_messages()) > 1 and list_doorbell_messages())[:2]
    assert "attachment" not in alert
    samples, sample_rate_hz = soundfile.read(io.BytesIO(fetch_url(clip["attachment"]["url"])))
    assert len(samples) > 6 * sample_rate_hz and np.abs(samples).max() > 0.1
