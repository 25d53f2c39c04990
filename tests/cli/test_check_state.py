import msgspec

from edgeguard.cli.check_state import check_state
from edgeguard.config.loader import load_config
from edgeguard.schemas.commands import WEB_ORIGIN
from edgeguard.storage.database import SETTING_KIND, Database
from edgeguard.storage.overrides import Override
from edgeguard.storage.state_format import STATE_FORMAT


def test_hours_override_from_web_ui_is_listed_with_its_origin(write_config, tmp_path):
    config = load_config(write_config(f"places: {{hall: {{}}}}\npage: on\nstate_dir: {tmp_path}"))
    override = Override("hall", "siren", "hours", "07:00-22:00", config.rules["siren"].hours, WEB_ORIGIN)
    Database(tmp_path, STATE_FORMAT).write_changes({(SETTING_KIND, "hall/siren/hours"): msgspec.json.encode(override)})
    expected = "hall: sounds.siren.hours is 07:00-22:00 by the web UI's override, and 00:00-24:00 by the config"
    assert expected in [finding.text for finding in check_state(config)]
