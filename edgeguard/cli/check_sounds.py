"""The part of `edgeguard check` that loads the household labels, AudioSet classes and custom sounds of a config."""

from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.custom_sounds.store import load_template
from edgeguard.errors import EdgeguardError
from edgeguard.inference.heads import create_heads
from edgeguard.labels import LabelRegistry


def check_sounds(registry: LabelRegistry) -> Findings:
    if create_heads(registry):
        yield Finding("ok", f"the models of {', '.join(registry.head_labels)} load")
    for sound in registry.custom_sounds:
        try:
            load_template(sound)
        except EdgeguardError as error:
            yield Finding("FAIL", f"the custom sound {sound.name}: {error} Teach it again, or remove it")
        else:
            yield Finding("ok", f"the custom sound {sound.name} raises {sound.label}")
