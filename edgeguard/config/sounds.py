"""Resolves the label names in a `sounds` section, or in a list."""

from collections.abc import Iterable

from msgspec.structs import replace

from edgeguard.config.custom_sounds import add_labels
from edgeguard.config.decoder import get_known_entries, suggest_key
from edgeguard.config.label_names import (
    LABELS_BY_ALIAS,
    PARENTS_BY_UNSCORED_CLASS,
    find_label,
    list_label_names,
    list_life_safety_names,
)
from edgeguard.config.schema import Config, Rules
from edgeguard.config.yaml_parser import ConfigNode
from edgeguard.errors import ConfigError
from edgeguard.labels import LabelRegistry, LabelSpec, load_household_labels

__all__ = ["enable_labels", "find_label", "get_label_entries", "resolve_label"]

_OTHER_LABELS = "an AudioSet class from `edgeguard sounds list --all`"


def get_label_entries(node: ConfigNode, registry: LabelRegistry) -> dict[LabelSpec, ConfigNode]:
    """Return the entries of the `sounds` section `node` by label, or raise an error for a name that is no label."""
    choices = ", ".join(dict.fromkeys((*registry, *load_household_labels()))) + f", or {_OTHER_LABELS}"
    entries, specs = node.get_entries(f" Its keys are {choices}."), {}
    for name, entry in entries.items():
        if name in PARENTS_BY_UNSCORED_CLASS:
            entry.raise_error(_describe_unscored_class(name))
        if name == "listen" and name not in registry:
            entry.raise_error("is Frigate's key. Write each of its names on a line under `sounds`, such as `bark: on`.")
        if (spec := find_label(name, registry)) is None:
            names = list_label_names(registry)
            get_known_entries(node, names, "a sound", suggest=lambda key: suggest_label(key, registry), choices=choices)
            continue
        # Turning an alias off could silence a smoke alarm that the user takes for another sound.
        if name != spec.name and not entry.is_on:
            entry.raise_error(f"means {spec.name}, and can only be `on`. For other settings, write {spec.name}.")
        if name != spec.name and spec.name in entries:
            if entries[spec.name].is_off:
                entry.raise_error(f"means {spec.name}, which line {entries[spec.name].line} turns off.")
        else:
            specs[spec] = entry
    return specs


def suggest_label(name: str, registry: LabelRegistry) -> str | None:
    """Return the label that the unknown `name` may stand for.

    A smoke or CO alarm is suggested only for a misspelling of itself, lest a user disable or retune it by mistake.
    """
    strict_names = list_life_safety_names()
    main_names = (*registry, *load_household_labels(), *LABELS_BY_ALIAS)
    completions = [label for label in main_names if label.startswith(f"{name}_") and label not in strict_names]
    misspelled_alarm = suggest_key(name, strict_names, strict_names)
    nearest = suggest_key(name, list_label_names(registry), strict_names)
    suggestion = misspelled_alarm or next(iter(completions), nearest)
    return LABELS_BY_ALIAS.get(suggestion or "", suggestion)


def resolve_label(name: str, registry: LabelRegistry) -> LabelSpec:
    """Return the label that `name` means, or raise a ConfigError with a suggestion."""
    if spec := find_label(name, registry):
        return spec
    if name in PARENTS_BY_UNSCORED_CLASS:
        raise ConfigError(f"{name} {_describe_unscored_class(name)}")
    suggestion = suggest_label(name.lower(), registry)
    hint = f"Did you mean {suggestion}?" if suggestion else "`edgeguard sounds list --all` prints the labels."
    raise ConfigError(f"{name!r} is not a sound. {hint}")


def enable_labels(config: Config, names: Iterable[str]) -> Config:
    """Return `config` with the labels that `names` mean turned on everywhere. Raise ConfigError for an unknown name."""
    labels = [resolve_label(name, config.registry).name for name in names]
    config = add_labels(config, labels)

    def enable_rules(rules: Rules) -> Rules:
        return {**rules, **{label: replace(rules[label], enabled=True, is_implicit=False) for label in labels}}

    places = tuple(replace(place, rules=enable_rules(place.rules)) for place in config.places)
    return replace(config, rules=enable_rules(config.rules), places=places)


def _describe_unscored_class(name: str) -> str:
    return f"is an AudioSet class that the models do not distinguish. Use {PARENTS_BY_UNSCORED_CLASS[name]}."
