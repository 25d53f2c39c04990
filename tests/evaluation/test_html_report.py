from html.parser import HTMLParser

import pytest

from edgeguard.evaluation.html_report import render_html_report
from edgeguard.evaluation.metrics import BACKGROUND_LABEL, FileResult, compute_metrics

MARKUP = '"\'></title></pre></svg><script>alert(1)</script><b onclick="a">&amp;{{ 1 + 1 }}'


def parse_report(kind, text):
    """Render a report with `text` as every name. Return its tags with their attribute names, and its strings."""
    results = [FileResult(text, text, text, {text: 1}, {text: 0.9, "other": 0.1})]
    other_label = BACKGROUND_LABEL if kind == "sounds" else "other"
    results.append(FileResult(text, other_label, text, {text: 1}, {text: 0.6, "other": 0.1}, 10))
    metrics = compute_metrics(kind, results, {text: 0.5, "other": 0.5})
    tags, strings = [], []

    def record_tag(tag, attributes):
        tags.append((tag, [name for name, _ in attributes]))
        strings.extend(value for _, value in attributes)

    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = record_tag, strings.append
    parser.feed(render_html_report(text, metrics, results, [text], text))
    return tags, strings


@pytest.mark.parametrize("kind", ["sounds", "faces"])
def test_report_with_markup_in_label_has_same_structure_and_shows_it_as_text(kind):
    plain_tags, plain_strings = parse_report(kind, "PLAIN")
    tags, strings = parse_report(kind, MARKUP)
    assert tags == plain_tags
    assert strings == [string.replace("PLAIN", MARKUP) for string in plain_strings]
    assert strings.count(MARKUP) >= 7
    assert (f"Scores of {MARKUP}" in strings) == (kind == "sounds")
