"""Wording that the layer's errors and notices share."""

import difflib
import warnings
from collections.abc import Iterable, Mapping, Sequence

from nanlearn.core.errors import DataNotice, InputError


class CellTypeError(InputError, TypeError):
    """A cell that holds no single value, such as a list or a dict."""


def notice(message: str) -> None:
    warnings.warn(message, DataNotice, stacklevel=3)


def quoted(value: object) -> str:
    """A name or a cell, cut short, with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Iterable[object], most: int = 12) -> str:
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def suggestion(name: str, names: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {quoted(close[0])}?" if close else f"The columns are {listing(names)}."


def cell_at(name: str, value: object, index: int) -> str:
    """The start of a sentence on one cell. Files count rows from 1 and Python from 0, so give both."""
    return f"Column {quoted(name)} holds {quoted(value)} in row {index + 1} (index {index})"


def notice_gap_words(found: Mapping[str, Mapping[str, int]]) -> None:
    """Say which texts were read as gaps, given each column's counts. Blank cells go without saying."""
    columns = [
        f"in {quoted(name)}, " + ", ".join(f"{quoted(word)} ({n:,})" for word, n in sorted(words.items()))
        for name, words in found.items()
        if words
    ]
    if columns:
        rest = f"; and likewise in {len(columns) - 50:,} more columns" if len(columns) > 50 else ""
        notice(f"Read as gaps: {'; '.join(columns[:50])}{rest}.")
