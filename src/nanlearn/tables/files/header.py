"""Finding the row of names among the titles and notes that people put above a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nanlearn.core.errors import InputError
from nanlearn.tables.limits import check_width
from nanlearn.tables.messages import notice
from nanlearn.tables.names import check_unique, loose_name

HEAD_ROWS = 100
"""The header is looked for in this many rows."""

_DASHES = re.compile(r"\s*:?[-=_\N{EN DASH}\N{EM DASH}]+:?\s*")


class Header(NamedTuple):
    """Of two candidates, the greater is the likelier."""

    n_expected: int
    n_filled: int
    row: int


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> Header | None:
    """The first row with the most expected names that is about as wide as the table, if any is filled."""
    wanted = set(map(loose_name, expected))
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    candidates = [
        Header(len(wanted.intersection(map(loose_name, cells))) if wanted else 0, len(cells), i)
        for i, cells in enumerate(filled)
        if cells
    ]
    widest = max((header.n_filled for header in candidates), default=0)
    return max(candidates, key=lambda h: (h.n_expected, 2 * h.n_filled > widest, -h.row), default=None)


def last_header_row(rows: Sequence[Sequence[str]], header: Header) -> int:
    """The row of names, or the row below it if that only underlines them or says that there are no units.

    Where other rows have dashes too, those are how the table writes a gap, and the row is a case.
    """
    below = rows[header.row + 1 :]
    filled = [cell for row in below[:1] for cell in row if cell.strip()]
    if header.n_filled < 2 or len(below) < 2 or not filled or not all(map(_DASHES.fullmatch, filled)):
        return header.row
    if not set(filled).isdisjoint(cell for row in below[1:] for cell in row):
        return header.row
    return header.row + 1


def no_header(path: object) -> InputError:
    return InputError(f"{path} is empty. It needs a row of column names, then a row for each case.")


def notice_underline(path: object) -> None:
    notice(f"Skipped the row of dashes below the header of {path}.")


def column_names(cells: Sequence[str], where: str) -> tuple[str, ...]:
    """The header's cells without padding. A column with no name has ""."""
    check_width(len(cells))
    names = tuple(" ".join(cell.split()) for cell in cells)
    check_unique([name for name in names if name], where)
    return names
