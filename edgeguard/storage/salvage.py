"""Reads the `records` table of a corrupt SQLite file directly from its pages.

SQLite aborts a query at the first corrupt page, and cannot open a file without page 1. Its recovery extension is not
part of Python's `sqlite3`. The layout is specified at https://www.sqlite.org/fileformat2.html.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"SQLite format 3\0"
_DEFAULT_PAGE_BYTES = 4096
_VALID_PAGE_BYTES = frozenset(2**exponent for exponent in range(9, 16))
_ROOT_PAGE_NUMBER = 2
"""`records` is the first table created, and the file is never vacuumed."""
_INTERIOR_PAGE_TYPE, _LEAF_PAGE_TYPE = b"\x05", b"\x0d"
_PARSE_ERRORS = (ValueError, IndexError, struct.error)


class Row(NamedTuple):
    row_id: int
    kind: str
    key: str
    value: bytes


def read_format_version(path: Path) -> int | None:
    """Return the file's `user_version`, or None if its header is corrupt."""
    with path.open("rb", buffering=0) as stream:
        header = _PageReader(stream.fileno()).header
    return int.from_bytes(header[60:64]) if header else None


def salvage_rows(path: Path) -> Iterator[Row]:
    """Yield every intact row of `path`, in no particular order. Only one page is in memory at a time."""
    with path.open("rb", buffering=0) as stream:
        reader = _PageReader(stream.fileno())
        for page_number in reader.find_leaf_pages():
            yield from reader.read_rows(page_number)


class _PageReader:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._page_bytes = descriptor, _DEFAULT_PAGE_BYTES
        first_page = self._read_page(1)
        page_bytes = int.from_bytes(first_page[16:18])
        is_header_valid = first_page.startswith(_MAGIC) and page_bytes in _VALID_PAGE_BYTES
        self.header = first_page[:100] if is_header_valid else b""
        self._page_bytes = page_bytes if is_header_valid else _DEFAULT_PAGE_BYTES
        self._page_numbers = range(_ROOT_PAGE_NUMBER, os.fstat(descriptor).st_size // self._page_bytes + 1)

    def find_leaf_pages(self) -> list[int]:
        """Return the numbers of the table's leaf pages, with those reachable from the root first.

        A free page can still contain deleted rows, which must stay deleted. With one corrupt page, either the B-tree
        or the freelist is intact, and either one identifies the pages in use.
        """
        leaf_pages, is_tree_intact = self._traverse_tree()
        if is_tree_intact:
            return leaf_pages
        excluded_pages = {*leaf_pages, *self._read_freelist()}
        candidates = (number for number in self._page_numbers if number not in excluded_pages)
        return leaf_pages + [number for number in candidates if self._read_page(number)[:1] == _LEAF_PAGE_TYPE]

    def read_rows(self, page_number: int) -> Iterator[Row]:
        page = self._read_page(page_number)
        for offset in _read_cell_offsets(page, header_bytes=8):
            try:
                yield _parse_row(*self._read_cell(page, offset))
            except _PARSE_ERRORS:
                continue

    def _read_page(self, page_number: int) -> bytes:
        """Return the page, or no bytes if it is out of range or on an unreadable sector."""
        try:
            return os.pread(self._descriptor, self._page_bytes, (page_number - 1) * self._page_bytes)
        except OSError:
            return b""

    def _traverse_tree(self) -> tuple[list[int], bool]:
        """Return the leaf pages that are reachable from the root, and whether every page on the way was valid."""
        leaf_pages, pending_pages, visited_pages, is_intact = [], [_ROOT_PAGE_NUMBER], set(), True
        while pending_pages:
            page_number = pending_pages.pop()
            page = b"" if page_number in visited_pages else self._read_page(page_number)
            visited_pages.add(page_number)
            if page[:1] == _LEAF_PAGE_TYPE:
                leaf_pages.append(page_number)
            elif page[:1] == _INTERIOR_PAGE_TYPE:
                # The rightmost child's page number is at offset 8. Each cell starts with another child's.
                offsets = (8, *_read_cell_offsets(page, header_bytes=12))
                pending_pages += [int.from_bytes(page[offset : offset + 4]) for offset in offsets]
            else:
                is_intact = False
        return leaf_pages, is_intact

    def _read_freelist(self) -> set[int]:
        free_pages: set[int] = set()
        trunk_page_number = int.from_bytes(self.header[32:36])
        while trunk_page_number in self._page_numbers and trunk_page_number not in free_pages:
            free_pages.add(trunk_page_number)
            page = self._read_page(trunk_page_number).ljust(self._page_bytes, b"\0")
            trunk_page_number, entry_count, *entries = struct.unpack(f">{self._page_bytes // 4}I", page)
            free_pages.update(entries[:entry_count])
        return free_pages

    def _read_cell(self, page: bytes, offset: int) -> tuple[int, bytes]:
        """Return the row ID and the payload of the leaf cell at `offset`, including its overflow pages."""
        payload_bytes, offset = _read_varint(page, offset)
        row_id, offset = _read_varint(page, offset)
        local_bytes = self._compute_local_bytes(payload_bytes)
        payload = bytearray(page[offset : offset + local_bytes])
        overflow_page_number = int.from_bytes(page[offset + local_bytes : offset + local_bytes + 4])
        visited_pages = set()
        while len(payload) < payload_bytes:
            if overflow_page_number not in self._page_numbers or overflow_page_number in visited_pages:
                raise ValueError(f"overflow page {overflow_page_number} is invalid")
            visited_pages.add(overflow_page_number)
            overflow_page = self._read_page(overflow_page_number)
            overflow_page_number = int.from_bytes(overflow_page[:4])
            payload += overflow_page[4 : 4 + payload_bytes - len(payload)]
        return row_id, bytes(payload)

    def _compute_local_bytes(self, payload_bytes: int) -> int:
        """Return how much of a payload is stored in its leaf page, by section 1.6 of the file format."""
        max_local_bytes, min_local_bytes = self._page_bytes - 35, (self._page_bytes - 12) * 32 // 255 - 23
        if payload_bytes <= max_local_bytes:
            return payload_bytes
        local_bytes = min_local_bytes + (payload_bytes - min_local_bytes) % (self._page_bytes - 4)
        return local_bytes if local_bytes <= max_local_bytes else min_local_bytes


def _read_cell_offsets(page: bytes, header_bytes: int) -> tuple[int, ...]:
    cell_count = int.from_bytes(page[3:5])
    pointers = page[header_bytes : header_bytes + 2 * cell_count]
    return struct.unpack_from(f">{len(pointers) // 2}H", pointers)


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value, and the offset after it. No value that edgeguard stores needs a varint's ninth byte."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    raise ValueError(f"the varint at offset {offset} is longer than 8 bytes")


def _parse_row(row_id: int, payload: bytes) -> Row:
    """Parse a record with the columns (number, kind, key, value). `number` is the row ID, and is stored as NULL."""
    column_offset, header_offset = _read_varint(payload, 0)
    number_type, header_offset = _read_varint(payload, header_offset)
    columns = []
    for _ in range(3):
        serial_type, header_offset = _read_varint(payload, header_offset)
        if number_type != 0 or serial_type < 12:
            raise ValueError("the column types are not those of the records table")
        column_bytes = (serial_type - 12) // 2
        columns.append(payload[column_offset : column_offset + column_bytes])
        column_offset += column_bytes
    # JSON contains no NUL, so one is evidence of a zeroed sector or overflow page.
    if column_offset != len(payload) or any(b"\0" in column for column in columns):
        raise ValueError("the record is truncated or partly zeroed")
    kind, key, value = columns
    return Row(row_id, kind.decode(), key.decode(), value)
