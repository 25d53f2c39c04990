"""A real Prometheus on a free loopback port."""

import json
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from tools.testing.polling import find_free_port
from tools.testing.process import CapturedProcess

CONFIG_DIRECTORY = Path(__file__).resolve().parents[2] / "config/prometheus"


class Prometheus(CapturedProcess):
    """Runs the shipped config and rules, with other targets and a short interval."""

    def __init__(self, directory: Path, ports: list[int], password: str) -> None:
        directory.mkdir(parents=True)
        (directory / "edgeguard-password").write_text(password)
        config = yaml.safe_load((CONFIG_DIRECTORY / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(CONFIG_DIRECTORY / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        self._address = f"127.0.0.1:{find_free_port()}"
        flags = [f"--config.file={directory}/prometheus.yml", f"--storage.tsdb.path={directory}/data"]
        super().__init__(["prometheus", *flags, f"--web.listen-address={self._address}"])
        self.wait_for_log("ready to receive web requests")

    def query_values(self, expression: str) -> list[float]:
        with urlopen(f"http://{self._address}/api/v1/query?{urlencode({'query': expression})}") as response:
            return [float(sample["value"][1]) for sample in json.load(response)["data"]["result"]]
