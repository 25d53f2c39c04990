"""Prune DistilBERT's layers and vocabulary, fine-tune it on labeled captions, and evaluate it."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.random import Generator
from scipy.special import expit
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from edgeguard.verifier.text.encoders import (
    DISTILBERT_FILE_NAME,
    DISTILBERT_TOKENIZER_FILE_NAME,
    MAX_TOKEN_COUNT,
    DistilBert,
)
from tools.datasets.sources import read_table
from tools.export.onnx import export_dynamic_int8
from tools.training.trainer import Trainer
from tools.training.verifier.captions import CALIBRATION_SOURCE, Caption
from tools.training.verifier.pretrained import MODEL_ID, REVISION

_PLAYBACK_PAIRS_PATH = Path(__file__).with_name("playback.csv")
_LAYER_COUNT = 2
_VOCABULARY_SIZE = 6000
_BATCH_SIZE = 48
_LEARNING_RATE = 1.5e-4
_TARGET_RECALL = 0.94
_POSITIVE_WEIGHT = 4.0  # As in the paper, a false negative costs more than a false positive.


class CaptionClassifier(nn.Module):
    def __init__(self, token_ids: list[int]) -> None:
        """`token_ids` are the rows of the pretrained word embeddings to keep."""
        super().__init__()
        self.bert = AutoModel.from_pretrained(
            MODEL_ID, revision=REVISION, n_layers=_LAYER_COUNT, dropout=0, attention_dropout=0
        )
        embeddings = self.bert.embeddings
        word_weights, position_weights = embeddings.word_embeddings.weight, embeddings.position_embeddings.weight
        embeddings.word_embeddings = nn.Embedding.from_pretrained(word_weights[token_ids])
        embeddings.position_embeddings = nn.Embedding.from_pretrained(position_weights[:MAX_TOKEN_COUNT].clone())
        self.classifier = nn.Linear(2 * self.bert.config.dim, 1)

    def forward(self, input_ids: Tensor) -> Tensor:
        """The captions of a batch have the same length, so no attention mask is needed."""
        hidden = self.bert.embeddings(input_ids)
        for layer in self.bert.transformer.layer:
            hidden = layer(hidden)
        logits: Tensor = self.classifier(torch.cat([hidden.mean(1), hidden.amax(1)], 1))
        return logits[:, 0].float()


def train_distilbert(
    captions: list[Caption], epochs: int, device: torch.device, checkpoint_path: Path, model_directory: Path
) -> None:
    """Train on the `captions` that are not held out, and write the model and its tokenizer to `model_directory`."""
    torch.manual_seed(0)
    random, training_captions = np.random.default_rng(0), [caption for caption in captions if not caption.is_held_out]
    tokenizer, token_ids = _prune_vocabulary([caption.text for caption in training_captions])
    tokenizer_json = tokenizer.to_str()
    tokenizer.enable_truncation(MAX_TOKEN_COUNT)
    examples = [(tokenizer.encode(caption.text).ids, caption.target) for caption in training_captions]
    batches = [batch for _ in range(epochs) for batch in _build_batches(examples, random)]
    model = CaptionClassifier(token_ids).to(device)
    optimizer = torch.optim.AdamW(
        [parameter for parameter in model.parameters() if parameter.requires_grad], fused=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, len(batches), pct_start=0.08)

    def compute_losses(step: int) -> dict[str, Tensor]:
        input_ids, targets = (tensor.to(device) for tensor in batches[step])
        losses = functional.binary_cross_entropy_with_logits(model(input_ids), targets, reduction="none")
        return {"loss": (losses * torch.where(targets >= 0.5, _POSITIVE_WEIGHT, 1)).sum() / _BATCH_SIZE}

    trainer = Trainer(model, [optimizer], device, schedulers=[scheduler], checkpoint_path=checkpoint_path)
    trainer.train_model(compute_losses, len(batches))
    export_dynamic_int8(model, {"input_ids": batches[0][0][:1]}, model_directory / DISTILBERT_FILE_NAME, dynamic_axis=1)
    (model_directory / DISTILBERT_TOKENIZER_FILE_NAME).write_text(tokenizer_json, encoding="utf-8")
    _calibrate_bias(captions, model_directory)
    checkpoint_path.unlink()  # The next run, perhaps on other captions, starts from the pretrained weights.


def print_report(captions: list[Caption], model: DistilBert) -> None:
    held_out = [caption for caption in captions if caption.is_held_out and caption.source != CALIBRATION_SOURCE]
    predictions = {caption.text: model.predict_logit(caption.text) >= 0 for caption in held_out}

    def print_row(source: str, reference: str, pairs: list[tuple[bool, Caption]]) -> None:
        actual, predicted = np.array([(is_positive, predictions[caption.text]) for is_positive, caption in pairs]).T
        metrics = f"{len(pairs)} | {actual.sum()} | {predicted[actual].mean():.3f} | {actual[predicted].mean():.3f}"
        print(f"| {source} | {reference} | {metrics} |")

    print("| Held-out captions | Reference | Captions | Positives | Recall | Precision |\n|---|---|---|---|---|---|")
    for source in ("all", *dict.fromkeys(caption.source for caption in held_out)):
        subset = [caption for caption in held_out if source in ("all", caption.source)]
        print_row(source, "their labels", [(caption.target >= 0.5, caption) for caption in subset])
    subset = [caption for caption in held_out if caption.source == "conette"]
    print_row("conette", "the lexicon alone", [(caption.lexicon_score > 0, caption) for caption in subset])
    subset = [caption for caption in subset if caption.positive_fraction is not None]
    print_row("conette", "true class alone", [(caption.positive_fraction == 1, caption) for caption in subset])
    rows = read_table(_PLAYBACK_PAIRS_PATH)
    playback, live = expit([[model.predict_logit(row[column]) for row in rows] for column in ("played_back", "nearby")])
    print(
        f"Playback scores below live sound in {(playback < live).sum()} of {len(rows)} pairs. "
        f"The mean scores are {playback.mean():.2f} and {live.mean():.2f}."
    )


def _calibrate_bias(captions: list[Caption], model_directory: Path) -> None:
    """Shift the output bias so that the recall on the calibration captions is _TARGET_RECALL, at a score of 0.5."""
    model = DistilBert(model_directory)
    positives = [caption for caption in captions if caption.source == CALIBRATION_SOURCE and caption.target >= 0.5]
    threshold = np.float32(
        np.quantile([model.predict_logit(caption.text) for caption in positives], 1 - _TARGET_RECALL)
    )
    graph = onnx.load(model_directory / DISTILBERT_FILE_NAME)
    [bias] = (initializer for initializer in graph.graph.initializer if initializer.name == "classifier.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) - threshold, bias.name))
    onnx.save(graph, model_directory / DISTILBERT_FILE_NAME)


def _prune_vocabulary(texts: list[str]) -> tuple[Tokenizer, list[int]]:
    """Return a tokenizer of _VOCABULARY_SIZE tokens, and the pretrained id of each.

    It keeps single characters, which can spell any word, then the tokens of `texts`, then the most frequent in English.
    """
    full_tokenizer = AutoTokenizer.from_pretrained(MODEL_ID, revision=REVISION).backend_tokenizer
    token_counts = Counter(token for encoding in full_tokenizer.encode_batch(texts) for token in encoding.tokens)
    config = json.loads(full_tokenizer.to_str())
    old_ids: dict[str, int] = config["model"]["vocab"]
    tokens = [
        *(token["content"] for token in config["added_tokens"]),
        *(token for token in old_ids if token.isascii() and len(token.removeprefix("##")) == 1),
        *(token for token, _ in token_counts.most_common()),
        *(token for token in sorted(old_ids, key=old_ids.__getitem__) if token.isascii() and token.isalpha()),
    ]
    new_ids = {token: index for index, token in enumerate(list(dict.fromkeys(tokens))[:_VOCABULARY_SIZE])}
    config["model"]["vocab"] = new_ids
    for token in config["added_tokens"]:
        token["id"] = new_ids[token["content"]]
    for name, token in config["post_processor"]["special_tokens"].items():
        token["ids"] = [new_ids[name]]
    return Tokenizer.from_str(json.dumps(config)), [old_ids[token] for token in new_ids]


def _build_batches(examples: list[tuple[list[int], float]], random: Generator) -> list[tuple[Tensor, Tensor]]:
    """Return one epoch of (token ids, targets), shuffled, with captions of one length in each batch."""
    buckets = defaultdict(list)
    for index in random.permutation(len(examples)):
        buckets[len(examples[index][0])].append(examples[index])
    batches = [
        bucket[start : start + _BATCH_SIZE]
        for bucket in buckets.values()
        for start in range(0, len(bucket), _BATCH_SIZE)
    ]
    columns = (zip(*batches[index], strict=True) for index in random.permutation(len(batches)))
    return [(torch.tensor(input_ids), torch.tensor(targets)) for input_ids, targets in columns]
