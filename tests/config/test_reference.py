from typing import Annotated

import pytest

from edgeguard.config.keys import Section, describe_key
from edgeguard.labels import LabelRegistry, LabelSpec, load_registry
from tools.docs.reference import REFERENCE_DIRECTORY, render_configuration, render_labels, render_pages


@pytest.mark.parametrize("file_name", render_pages())
def test_reference_page_is_current(file_name):
    actual = (REFERENCE_DIRECTORY / file_name).read_text(encoding="utf-8")
    assert actual == render_pages()[file_name], "run `python -m tools.docs`"


def test_new_section_appears_in_reference():
    class WebhookConfig(Section, frozen=True):
        """Posts each alert."""

        retries: Annotated[int, describe_key("Attempts after the first.", ge=0, le=9)] = 3

    class RootConfig(Section, frozen=True):
        webhook: Annotated[WebhookConfig, describe_key("A webhook.")] | None = None

    text = render_configuration(RootConfig)
    assert "| `webhook` | [section](#webhook) | `off` | A webhook. |" in text
    assert "## `webhook`\n\nPosts each alert.\n" in text
    assert "| `retries` | integer, 0 to 9 | 3 | Attempts after the first. |" in text


def test_new_label_appears_in_reference():
    registry = LabelRegistry([*load_registry().values(), LabelSpec("boiling_kettle", trained=True)])
    assert "| `boiling_kettle` | Boiling kettle | `off` | `sound` | trained |" in render_labels(registry)
