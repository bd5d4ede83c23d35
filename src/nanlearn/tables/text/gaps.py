"""The ways in which people and programs write a gap."""

import re
from functools import lru_cache
from string import capwords

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nanlearn.core.gaps import NOT_APPLICABLE, NOT_KNOWN, REFUSED, gap
from nanlearn.tables.cells import lowest_byte

ANYWHERE = frozenset(
    {"", "?", ".", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "null", "NULL", r"\N"}
)
"""Gaps in any column."""

_WORDS = (
    *("na", "n/a", "n.a.", "nan", "-nan", "null", "(null)", "none", "nil", "missing", "unknown", "(blank)"),
    *("\N{EN DASH}", "\N{EM DASH}", "\N{HORIZONTAL ELLIPSIS}", ":"),
    *(mark * n for mark in "-.*?#_" for n in range(1, 13)),
    *("#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?", "#spill!", "#calc!"),
)
AMONG_VALUES = ANYWHERE | {case(word) for word in _WORDS for case in (str.lower, str.upper, str.title)}
"""Gaps among numbers, dates and booleans. Among words, "None" or "-" may well be an answer."""

KIND_NAMES = {REFUSED: "refused", NOT_KNOWN: "don't know", NOT_APPLICABLE: "not applicable"}
_KIND_WORDS = {
    REFUSED: ("refusal", "declined", "declined to answer", "prefer not to say", "prefer not to answer"),
    NOT_KNOWN: ("don\N{RIGHT SINGLE QUOTATION MARK}t know", "dont know", "do not know", "not known", "dk"),
    NOT_APPLICABLE: ("inapplicable", "does not apply", "not apply", "legitimate skip", "valid skip", "iap"),
}
KINDS_BY_WORD = {
    case(word): kind
    for kind, words in _KIND_WORDS.items()
    for word in (KIND_NAMES[kind], *words)
    for case in (str.lower, str.upper, str.capitalize, capwords)
}
"""Gaps among a predictor's numbers, which say why the number is missing."""

_SAMPLE = 2000
_DIGIT = re.compile(rb"\d")


@lru_cache(maxsize=64)
def _word_set(words: frozenset[str]) -> pa.Array:
    return pa.array(sorted(words), pa.string())


def has_bytes(text: pa.Array, part: bytes) -> bool:
    """False only if no cell holds `part`. Far quicker than a search cell by cell."""
    return part in bytes(_content(text))


def has_digits(text: pa.Array) -> bool:
    return _DIGIT.search(_content(text)) is not None


def _content(text: pa.Array) -> pa.Buffer | bytes:
    """The cells' bytes, end to end."""
    _, offsets, content = text.buffers()
    if not (content and len(text)):
        return b""
    ends = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return content[ends[0] : ends[-1]]


def blank(text: pa.Array, words: frozenset[str]) -> tuple[pa.Array, dict[str, int]]:
    """The trimmed cells with nulls in place of `words`, and how often each word but "" was found."""
    if lowest_byte(text) <= ord(" "):
        text = pc.utf8_trim_whitespace(text)
    listed = _word_set(words)
    which = pc.index_in(text, listed)
    if which.null_count == len(text):
        return text, {}
    counts = np.bincount(which.drop_null().to_numpy())
    found = {word: int(counts[k]) for k in np.flatnonzero(counts) if (word := listed[k].as_py())}
    # A masked struct sets the nulls without copying the text, which `if_else` would do.
    return pa.StructArray.from_arrays([text], ["cells"], mask=which.is_valid()).flatten()[0], found


def with_kinds(numbers: pa.Array, text: pa.Array) -> pa.Array:
    """The numbers, with the gap of its kind where their text is one of `KINDS_BY_WORD`."""
    which = pc.index_in(pc.utf8_trim_whitespace(text), pa.array(list(KINDS_BY_WORD)))
    return pc.coalesce(pa.array(gap(list(KINDS_BY_WORD.values()))).take(which), numbers)


def _evenly_spaced(cells: pa.Array) -> pa.Array:
    if len(cells) <= _SAMPLE:
        return cells
    return cells.take(np.arange(_SAMPLE) * (len(cells) - 1) // (_SAMPLE - 1))


def filled_sample(text: pa.Array, words: frozenset[str]) -> pa.Array:
    """Filled cells from all along the column. Only a sparse column needs a full pass."""
    sample = blank(_evenly_spaced(text), words)[0].drop_null()
    if len(sample) < _SAMPLE // 10 and len(text) > _SAMPLE:
        return _evenly_spaced(blank(text, words)[0].drop_null())
    return sample


def words_that_are_levels(text: pa.Array) -> tuple[str, ...]:
    """Among two-letter codes, such as those of countries, "NA" is one more code."""
    if not has_bytes(text, b"NA"):
        return ()
    for part in (text[:64], text):  # The first cells rule most columns out.
        values = pc.utf8_trim_whitespace(pc.unique(part))
        others = blank(values, ANYWHERE)[0].drop_null()
        if pc.match_substring_regex(others, "^[A-Z]{2}$").false_count:
            return ()
    return ("NA",) if len(others) and pc.equal(values, "NA").true_count else ()
