"""The result type of the individual checks of `edgeguard check`."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias


class Finding(NamedTuple):
    """One line of output. Any `status` of "FAIL" makes the exit status 1."""

    status: Literal["ok", "note", "FAIL"]
    text: str


Findings: TypeAlias = Iterator[Finding]
