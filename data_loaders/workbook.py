"""Converts an .xlsx workbook's first sheet with data to CSV."""

import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import csv_lines
from wattline.data_loaders.tabular.cells import quantity

_ROWS_A_CHUNK = 2_000
_WHOLE_PARTS_IN_LINES = 16  # all but the sheets is held in memory, up to this many line limits


def read_workbook(path: Path, limits: Limits) -> Iterator[bytes]:
    try:
        _check_size(path, limits)
        rows = _rows(path)
        while batch := list(islice(rows, _ROWS_A_CHUNK)):
            yield csv_lines(batch)
    except LoadError:
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged part provokes
        raise LoadError(f"The workbook is damaged: {error}.") from error


def _check_size(path: Path, limits: Limits) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    if sum(part.file_size for part in parts) > limits.file_bytes:
        raise LoadError(f"The workbook unpacks to over the limit of {limits.file_bytes:,} bytes.")
    held = [part for part in parts if not part.filename.startswith(("xl/worksheets/", "xl/media/"))]
    if sum(part.file_size for part in held) > (most := _WHOLE_PARTS_IN_LINES * limits.line_bytes):
        raise LoadError(f"The workbook's text is over the limit of {most:,} bytes. Save it as CSV.")


def _rows(path: Path) -> Iterator[list[str]]:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        sheets = load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
        # A cover sheet may come before the data.
        sheet = max(
            sheets,
            key=lambda sheet: _count_numbers(sheet.iter_rows(max_row=30, values_only=True)) >= 4,
        )
        width = 0
        for row in sheet.iter_rows(values_only=True):
            cells = [_text(value) for value in row]
            width = max(width, len(cells))
            yield cells + [""] * (width - len(cells))


def _count_numbers(rows: Iterator[tuple[object, ...]]) -> int:
    return sum(quantity(_text(value)) is not None for row in rows for value in row)


def _text(value: object) -> str:
    if isinstance(value, datetime | time):
        return value.isoformat(timespec="microseconds")
    return "" if value is None else " ".join(str(value).splitlines())
