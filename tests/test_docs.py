"""The manual's examples and links work, and it omits no flag, topic or field."""

import argparse
import ast
import json
import re
import shlex
from pathlib import Path
from typing import get_args

import pytest

from edgeguard.cli.parser import build_parser
from edgeguard.config.loader import load_config
from edgeguard.health import HealthCode
from edgeguard.labels import LabelSpec, load_registry
from edgeguard.schemas.commands import Command, parse_command
from edgeguard.schemas.topics import Topics, get_status_topic
from edgeguard.verifier.text.fusion_rules import FIXED_RULES
from systemd.installer import options as installer
from tools.testing.polling import wait_until

ROOT = Path(__file__).parents[1]
PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "models/*.md")
    for path in sorted(ROOT.glob(pattern))
]
CONFIG_PATHS = sorted(ROOT.glob("config/*.yaml"))


def read_page(page):
    return (ROOT / page).read_text()


def extract_examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


def extract_prose(page):
    return re.sub(r"```.*?```", "", read_page(page), flags=re.DOTALL)


def list_flags(parser):
    return set(re.findall(r"--[a-z-]+", parser.format_help())) - {"--help", "--config"}


def get_subcommands(parser):
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return groups[0].choices if groups else {}


def extract_string_literals(path):
    """Return the string literals of a Python file, without its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


@pytest.mark.parametrize(
    "text",
    [
        *(text for page in PAGES for text in extract_examples(page, "yaml")),
        *(path.read_text() for path in CONFIG_PATHS),
    ],
    ids=lambda text: text[:20],
)
def test_example_config_is_accepted_and_changes_a_setting(write_config, text):
    assert load_config(write_config(text)) != load_config(write_config(""))


def test_example_commands_are_valid():
    script = "".join(text for page in PAGES for text in extract_examples(page, "sh")).replace("\\\n", "")
    for program, parser in (("^edgeguard", build_parser()), ("systemd/install.sh", installer.build_parser())):
        lines = re.findall(rf"{program} (.*?)(?: [>|] .*)?$", script, re.MULTILINE)
        assert [parser.parse_args(shlex.split(line, comments=True)) for line in lines]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_source_paths_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", extract_prose(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", extract_prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for path in re.findall(r"`((?:edgeguard|tests|tools)/[\w/]+\.py)`", read_page(page)):
        assert (ROOT / path).exists()
    for module in re.findall(r"-m (tools[\w.]+)", read_page(page)):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists()


def test_readme_lists_every_page():
    readme = read_page("README.md")
    assert [page for page in PAGES if page.startswith("docs/") and f"]({page})" not in readme] == []


def test_every_fusion_rule_is_documented():
    page = extract_prose("docs/guides/second-opinion.md")
    assert [name for name in FIXED_RULES if f"`{name}`" not in page] == []


def test_every_health_code_is_documented():
    pages = "".join(map(read_page, PAGES))
    assert [code for code in HealthCode if f"`{code}`" not in pages] == []


def test_example_manifest_entry_is_valid():
    [example] = extract_examples("docs/development/extending.md", "json")
    assert LabelSpec(**json.loads(example)).trained


def test_every_flag_and_action_is_documented_under_its_command():
    introduction, *sections = read_page("docs/reference/cli.md").split("\n## `edgeguard ")
    sections_by_command = {re.match(r"\w+", section)[0]: section for section in sections}
    assert [flag for flag in list_flags(build_parser()) if f"`{flag}" not in introduction] == []
    for command, parser in get_subcommands(build_parser()).items():
        names = (*list_flags(parser), *get_subcommands(parser))
        assert [name for name in names if f"`{name}" not in sections_by_command[command]] == []


def test_every_installer_flag_is_documented():
    page = extract_prose("docs/installation.md")
    assert [flag for flag in list_flags(installer.build_parser()) if f"`{flag}" not in page] == []


def test_every_topic_is_documented():
    place = Topics("<place>")
    topics = [getattr(place, name) for name, member in vars(Topics).items() if isinstance(member, property)]
    topics += [place.get_sensor_topic("<label>"), place.get_command_topic(""), get_status_topic("<device id>")]
    assert [topic for topic in topics if f"`{topic}`" not in read_page("docs/reference/mqtt.md")] == []


def test_documented_command_topics_cover_every_command():
    table = read_page("docs/reference/mqtt.md").partition("## Commands")[2]
    messages = [
        (Topics("hall").get_command_topic(topic.replace("<label>", "siren")), payload.encode())
        for topic, payload in re.findall(r"^\| `(.+?)` \| `?([\w.]+)", table, re.MULTILINE)
    ]
    assert {type(parse_command(*message, load_registry())[1]) for message in messages} == set(get_args(Command))


def test_troubleshooting_quotes_real_messages():
    messages = [text for path in ROOT.glob("edgeguard/**/*.py") for text in extract_string_literals(path)]
    messages += [path.read_text() for path in ROOT.glob("edgeguard/web/static/*")]
    first_cells = re.findall(r"^\| (.*?) \|", read_page("docs/troubleshooting.md"), re.MULTILINE)
    quotes = re.findall(r'"([^"]+)"', "".join(first_cells))
    assert quotes and [quote for quote in quotes if not any(quote in message for message in messages)] == []


def test_example_payloads_have_the_fields_of_real_ones(daemon_harness, mqtt_subscriber):
    daemon_harness.start()
    daemon_harness.trigger_and_end_alert()
    payloads = [
        mqtt_subscriber.wait_for_json(f"edgeguard/hall/{name}") for name in ("alert", "alert_end", "health", "settings")
    ]
    examples = map(json.loads, extract_examples("docs/reference/mqtt.md", "json"))
    assert list(map(list, examples)) == list(map(list, payloads))


def test_example_acl_grants_all_that_the_daemon_needs(daemon_harness, stopped_broker, create_subscriber, caplog):
    acl = stopped_broker.create_acl_setting("topic readwrite #", read_page("config/mosquitto.acl"))
    stopped_broker.start(acl, stopped_broker.create_password_setting("edgeguard", "pw"))
    subscriber = create_subscriber()
    daemon_harness.start(mqtt="username: edgeguard, password: pw")
    subscriber.wait_for_json("homeassistant/device/+/config")
    subscriber.publish("homeassistant/status", "online")
    subscriber.publish("edgeguard/hall/set/test", "PRESS")
    subscriber.wait_for_json("edgeguard/hall/alert_end", test=True)
    wait_until(lambda: len(subscriber.get_payloads("homeassistant/device/+/config")) == 2)
    assert "refuse" not in caplog.text
