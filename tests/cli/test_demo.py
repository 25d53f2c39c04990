import itertools
import json
import re
import sys
import urllib.request
from argparse import Namespace

import pytest

from edgeguard.cli.demo import _DemoService
from tools.testing.polling import wait_until
from tools.testing.process import DaemonProcess


def test_demo_serves_web_ui_and_leaves_no_files(write_config, tmp_path, exit_stack):
    def list_alert_titles():
        with urllib.request.urlopen(re.search(r"http://\S+", demo.log)[0] + "api/timeline") as response:
            return [item["title"] for item in json.load(response)["items"]]

    (tmp_path / "tmp").mkdir()
    demo = DaemonProcess(write_config(""), {"TMPDIR": str(tmp_path / "tmp")}, ["demo"])
    exit_stack.callback(demo.stop)
    demo.wait_for_log("the web UI is at")
    wait_until(lambda: "Smoke alarm" in list_alert_titles())
    assert demo.stop() == 0 and "The demo has ended" in demo.log
    assert not list((tmp_path / "tmp").iterdir()) and not (tmp_path / "xdg").exists()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_demo_without_viewer_repeats_only_at_terminal(write_config, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    demo = _DemoService(Namespace(config=write_config(""), fast=False, json=False))
    with demo._state_directory:
        assert (len(list(itertools.islice(demo._generate_captures(), 1000))) == 1000) == is_terminal
