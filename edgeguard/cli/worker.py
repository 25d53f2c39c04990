"""`edgeguard worker`: answers the verification requests of the devices on a broker."""

from argparse import Namespace
from typing import NoReturn

from edgeguard.cli.config_file import read_config
from edgeguard.cli.run import run_service
from edgeguard.daemon.monitoring_endpoints import start_worker_monitoring
from edgeguard.daemon.systemd import SystemdNotifier
from edgeguard.daemon.verifier_worker import Worker
from edgeguard.errors import ConfigError
from edgeguard.mqtt.session import Endpoint
from edgeguard.verifier.loader import load_verifier

NO_BROKER_MESSAGE = (
    "a worker needs a broker, but the config has no `mqtt` section. For an example, see config/worker.yaml"
)


def main(arguments: Namespace) -> NoReturn:
    config = read_config(arguments.config)
    if config.mqtt is None:
        raise ConfigError(NO_BROKER_MESSAGE)
    endpoint = Endpoint.from_config(config.mqtt)
    worker = Worker(endpoint, load_verifier(config), config.worker.requests_per_second, SystemdNotifier())
    start_worker_monitoring(config, worker.probe)
    run_service(worker)
