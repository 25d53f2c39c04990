"""The config check of `edgeguard check`: valid settings whose consequence the user may not expect."""

from pathlib import Path

from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.config.schema import Config


def check_config(config: Config, file: Path | None, is_worker: bool) -> Findings:
    yield Finding("ok", str(file or "none given, so all defaults apply"))
    if is_worker:
        return
    for label in config.registry.life_safety_labels:
        if slugs := [place.slug for place in config.places if place.microphone and not place.rules[label].enabled]:
            yield Finding(
                "note",
                f"{label} is off in {', '.join(slugs)}, so a real alarm there may raise no alert. "
                f"To detect it, remove `{label}: off`",
            )
    if slugs := [place.slug for place in config.places if place.camera and place.camera.settings.expressions]:
        yield Finding(
            "note",
            f"emotion recognition is on for the camera in {', '.join(slugs)}. Some jurisdictions restrict it, as the "
            "EU does in workplaces and schools. To only count faces, set the camera's `expressions: off`",
        )
