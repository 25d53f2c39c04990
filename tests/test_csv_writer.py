import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.csv_writer import format_csv_row


def parse_row(line):
    [row] = csv.reader(io.StringIO(line, newline=""))
    return row


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r1", " =1"])
def test_formula_is_prefixed_with_apostrophe(text):
    assert parse_row(format_csv_row([text])) == [f"'{text}"]


def test_negative_number_stays_number_and_none_is_empty():
    assert parse_row(format_csv_row([-23.5, None, 3, "a"])) == ["-23.5", "", "3", "a"]


@given(st.lists(st.text("a'\",;=\n\r é"), min_size=1, max_size=4))
def test_any_text_stays_in_its_cell(cells):
    for cell, parsed in zip(cells, parse_row(format_csv_row(cells)), strict=True):
        assert parsed in (cell, f"'{cell}") and not parsed.startswith("=")
