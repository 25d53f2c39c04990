"""Corrupts SQLite files as a failing SD card does."""

PAGE_BYTES = 4096


def count_pages(path):
    return path.stat().st_size // PAGE_BYTES


def zero_page(path, page_number):
    """Overwrite a page with zeros, and return its former content. The first page is number 1."""
    with path.open("r+b") as stream:
        stream.seek((page_number - 1) * PAGE_BYTES)
        content = stream.read(PAGE_BYTES)
        stream.seek((page_number - 1) * PAGE_BYTES)
        stream.write(bytes(PAGE_BYTES))
    return content
