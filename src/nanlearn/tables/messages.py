"""Wording that the layer's errors and notices share."""

import difflib
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nanlearn.core.errors import DataNotice, InputError

GapWords = Counter[tuple[str, str]]
"""How often a word, in a column, was read as a gap."""

_LONGEST_QUOTE = 60
_MOST_COLUMNS = 50


class CellTypeError(InputError, TypeError):
    """A cell that holds no single value, such as a list or a dict."""


def notice(message: str) -> None:
    warnings.warn(message, DataNotice, stacklevel=3)


def quoted(value: object) -> str:
    """A name or a cell, cut short, with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def abridged(texts: Sequence[str], most: int = 12, separator: str = ", ") -> str:
    return separator.join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def listing(values: Iterable[object], most: int = 12) -> str:
    return abridged(list(map(quoted, values)), most)


def suggestion(name: str, names: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {quoted(close[0])}?" if close else f"The columns are {listing(names)}."


def cell_at(name: str, value: object, index: int) -> str:
    """The start of a sentence on one cell. Files count rows from 1 and Python from 0, so give both."""
    return f"Column {quoted(name)} holds {quoted(value)} in row {index + 1} (index {index})"


def notice_gap_words(found: GapWords) -> None:
    """Say which texts were read as gaps in which columns. Blank cells go without saying."""
    places = defaultdict(list)
    for (word, name), n in found.items():
        places[word].append(f"{quoted(name)} ({n:,})")
    if words := [f"{quoted(word)} in {abridged(places[word], _MOST_COLUMNS)}" for word in sorted(places)]:
        notice(f"Read as gaps: {'; '.join(words)}.")
