"""Makes file names safe to print."""

import os
import re
from pathlib import Path


def sanitize_file_name(name: str | Path) -> str:
    """Replace undecodable bytes and terminal control codes, which a file name may contain, with U+FFFD."""
    # Not os.fsencode, which under an ASCII locale refuses a name that was read from a UTF-8 file.
    text = os.fspath(name).encode(errors="surrogateescape").decode(errors="replace")
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", text)
