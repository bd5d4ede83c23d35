"""Split regular delimited text and read its plain numbers in one pass, so that they are never held as text.

Text is regular if each line is empty or one whole row. A plain number is like -12.5 or 3e-05, with no leading
zero and few enough digits that one division gives the nearest float.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.core.jit import kernel

Bytes = NDArray[np.uint8]

_LF, _CR, _QUOTE, _MINUS, _POINT, _E, _ZERO, _NINE = b'\n\r"-.e09'
_MOST_DIGITS = 15
_POWERS = np.array([float(10**k) for k in range(23)])
"""Those of ten that a float holds exactly."""
_LENGTH_BITS = 20
_LONGEST_ROW = 2**_LENGTH_BITS
"""Bytes. A cell of text is noted as one float, its start times this plus its length."""
_MOST_LEVELS, _SLOTS = 2**10, 15013
_WORD = 7
"""The bytes that fit in a positive integer."""


def split_regular(content: bytes, start: int, delimiter: str, is_text: Bools) -> list[pa.Array] | None:
    """The columns from byte `start` on, or None unless that is regular UTF-8. An empty cell is a null.

    A column is float64 if all its cells are plain numbers, unless `is_text` asks for text. Text with few
    values is a dictionary.
    """
    if not _WORD < len(content) - start < 2**31 or delimiter not in ",;\t|":
        return None
    text = np.frombuffer(content if content.endswith(b"\n") else content + b"\n", np.uint8)[start:]
    most_rows = min(_count_lines(text), len(text) // len(is_text))
    cells, text_from = np.empty((len(is_text), most_rows)), np.where(is_text, 0, -1)
    n_rows = _split(text, np.uint8(ord(delimiter)), most_rows + 1, text_from, cells)
    if n_rows <= 0:
        return None
    # The numbers above a column's first word are text too.
    _split(text, np.uint8(ord(delimiter)), int(text_from.max()), text_from, cells)
    try:
        return [
            _array(pa.float64(), row == row, row) if first_word < 0 else _text_column(text, row)
            for row, first_word in zip(cells[:, :n_rows], text_from, strict=True)
        ]
    except pa.ArrowInvalid:
        return None


def _array(dtype: pa.DataType, is_valid: Bools, *parts: np.ndarray) -> pa.Array:
    buffers = map(pa.py_buffer, [np.packbits(is_valid, bitorder="little"), *parts])
    return pa.Array.from_buffers(dtype, len(is_valid), list(buffers))


def _text_column(text: Bytes, places: Floats) -> pa.Array:
    def strings(places: Floats) -> pa.Array:
        cells = _array(pa.string(), places == places, *_gather(text, places))
        cells.validate(full=True)
        return cells

    codes, firsts = _encode(text, places)
    if not 0 < len(firsts) < _MOST_LEVELS:
        return strings(places)
    indices, levels = _array(pa.int32(), places == places, codes), strings(firsts)
    if len(levels.unique()) < len(levels):  # One is written both with and without quotes.
        return levels.take(indices)
    return pa.DictionaryArray.from_arrays(indices, levels, safe=False)


@kernel
def _count_lines(text: Bytes) -> int:
    count = 0
    for at in range(len(text)):
        count += int(text[at] == _LF)
    return count


@kernel
def _split(text: Bytes, delimiter: np.uint8, most_rows: int, text_from: Ints, cells: Floats) -> int:
    """Fill `cells` (d, n) with numbers, places of text, and NaN. Returns the rows read, or -1 if irregular.

    It is one function since numba counts references to `text` in a call, which takes longer than a cell.

    text : ends in a line feed, which stops every scan.
    text_from : (d,), the row from which each column is noted as text, or -1 so far. Updated.
    """
    at, i, last = 0, 0, len(cells) - 1
    while at < len(text) and i < most_rows:
        if _ends_line(text[at]):
            at += 1
            continue
        if i == cells.shape[1]:
            return -1
        row_start = at
        for j in range(last + 1):
            start, value, lead = at, np.nan, text[np.uint64(at)]
            if text_from[j] < 0 and not _ends_cell(lead, delimiter):
                at = first = start + int(lead == _MINUS)
                digits = n_decimals = 0
                while _ZERO <= text[np.uint64(at)] <= _NINE:
                    at, digits = at + 1, 10 * digits + int(text[np.uint64(at)]) - _ZERO
                n_whole = at - first
                if text[np.uint64(at)] == _POINT:
                    at += 1
                    while _ZERO <= text[np.uint64(at)] <= _NINE:
                        at, digits = at + 1, 10 * digits + int(text[np.uint64(at)]) - _ZERO
                    n_decimals = at - first - n_whole - 1
                is_plain = (n_whole == 1) | (n_whole > 1) & (text[np.uint64(first)] != _ZERO)
                is_plain &= n_whole + n_decimals <= _MOST_DIGITS
                if text[np.uint64(at)] == _E and text[at + 1] == _MINUS and _ZERO <= text[at + 2] <= _NINE:
                    at, exponent = at + 2, 0
                    while _ZERO <= text[at] <= _NINE and exponent < len(_POWERS):
                        at, exponent = at + 1, 10 * exponent + int(text[at]) - _ZERO
                    n_decimals += exponent
                if is_plain and n_decimals < len(_POWERS) and _ends_cell(text[np.uint64(at)], delimiter):
                    value = digits / _POWERS[np.uint64(n_decimals)]
                    value = -value if lead == _MINUS else value
                else:
                    at, text_from[j] = start, i
            if text_from[j] >= 0:
                while text[np.uint64(at)] == _QUOTE:  # A doubled quote closes the cell and opens it again.
                    at += 1
                    while text[np.uint64(at)] != _QUOTE:
                        if _ends_line(text[np.uint64(at)]):
                            return -1
                        at += 1
                    at += 1
                while lead != _QUOTE and not _ends_cell(text[np.uint64(at)], delimiter):
                    at += 1
                if at - start > 2 * int(lead == _QUOTE):
                    value = float(start * _LONGEST_ROW + at - start)
            cells[j, np.uint64(i)] = value
            if j < last and text[np.uint64(at)] != delimiter:
                return -1
            at += 1
        if not _ends_line(text[at - 1]) or at - row_start >= _LONGEST_ROW:
            return -1
        i += 1
    return i


@kernel
def _ends_cell(byte: np.uint8, delimiter: np.uint8) -> bool:
    return byte == delimiter or _ends_line(byte)


@kernel
def _ends_line(byte: np.uint8) -> bool:
    return int(byte) <= _CR and byte in (_LF, _CR)


@kernel
def _encode(text: Bytes, places: Floats) -> tuple[NDArray[np.int32], Floats]:
    """Each cell's level, and each level's first place. Gives up on reaching `_MOST_LEVELS`."""
    codes, slots = np.zeros(len(places), np.int32), np.full(_SLOTS + _MOST_LEVELS, -1, np.int16)
    firsts, digests, n_levels = np.empty(_MOST_LEVELS, np.int64), np.empty(_MOST_LEVELS, np.int64), 0
    for i in range(len(places)):
        if np.isnan(places[i]):
            continue
        at, length = _span(int(places[i]))
        digest, k = _word(text, at, length), _WORD
        while k < length:
            digest, k = (digest >> 3) ^ _word(text, at + k, length - k), k + _WORD
        slot = np.uint64(digest) % np.uint64(_SLOTS)
        while slots[slot] >= 0:
            level = np.uint64(slots[slot])
            other, other_length = _span(int(firsts[level]))
            if digests[level] == digest and other_length == length:
                k = 0 if length > _WORD else length  # A short cell is its own digest.
                while k < length and _word(text, at + k, length - k) == _word(text, other + k, length - k):
                    k += _WORD
                if k >= length:
                    break
            slot += np.uint64(1)
        if slots[slot] < 0:
            slots[slot], firsts[n_levels], digests[n_levels] = n_levels, int(places[i]), digest
            n_levels += 1
            if n_levels == _MOST_LEVELS:
                break
        codes[i] = slots[slot]
    return codes, firsts[:n_levels].astype(np.float64)


@kernel
def _span(place: int) -> tuple[int, int]:
    return place >> _LENGTH_BITS, place & (_LONGEST_ROW - 1)


@kernel
def _word(text: Bytes, at: int, length: int) -> int:
    """Up to `_WORD` bytes as one number. The loop compiles to one load."""
    word, start = 0, min(at, len(text) - 8)
    for k in range(8):
        word |= int(text[np.uint64(start) + np.uint64(k)]) << 8 * k
    return (word >> 8 * (at - start)) & ((1 << 8 * min(length, _WORD)) - 1)


@kernel
def _gather(text: Bytes, places: Floats) -> tuple[NDArray[np.int32], Bytes]:
    """Arrow's offsets and content for these cells, without their quotes."""
    size = 0
    for place in places:
        size += _span(int(place))[1] if place == place else 0
    offsets, content, size = np.zeros(len(places) + 1, np.int32), np.empty(size, np.uint8), 0
    for i, place in enumerate(places):
        if place == place:
            at, length = _span(int(place))
            is_quoted = int(text[at] == _QUOTE)
            at, end = at + is_quoted, at + length - is_quoted
            while at < end:
                content[np.uint64(size)] = byte = text[np.uint64(at)]
                at, size = at + 1 + (is_quoted & int(byte == _QUOTE)), size + 1
        offsets[i + 1] = size
    return offsets, content[:size]
