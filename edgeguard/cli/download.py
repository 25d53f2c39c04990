"""`edgeguard download`: fetches the third-party models that a config needs."""

from argparse import Namespace

from edgeguard.cli.config_file import read_config
from edgeguard.inference import download
from edgeguard.verifier.loader import get_model_directory


def main(arguments: Namespace) -> int:
    config = read_config(arguments.config)
    needs_worker_models = arguments.worker or config.second_opinion.mode == "local"
    models = [download.YAMNET, *([download.MINILM, download.MINILM_TOKENIZER] if needs_worker_models else [])]
    if arguments.camera or any(place.camera for place in config.places):
        models.append(download.YUNET)
    for model in models:
        print(download.fetch_model(model, arguments.directory or get_model_directory(config)))
    return 0
