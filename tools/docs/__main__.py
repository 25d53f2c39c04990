"""Regenerates the reference pages from the config schema and the model manifest: `python -m tools.docs`."""

from tools.docs.reference import REFERENCE_DIRECTORY, render_pages

if __name__ == "__main__":
    for file_name, text in render_pages().items():
        (REFERENCE_DIRECTORY / file_name).write_text(text, encoding="utf-8")
        print(f"wrote {REFERENCE_DIRECTORY / file_name}")
