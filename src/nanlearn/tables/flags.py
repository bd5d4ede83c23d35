"""What may be flagged about a cell, and each row's flags in words."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

_WORDS = ("unavailable", "unseen gap", "new level", "not believed", "out of range", "omitted")
DECLARED, UNSEEN, NEW, FAR, OUTSIDE, OMITTED = range(1, len(_WORDS) + 1)


def in_words(marks: NDArray[np.uint8], names: Sequence[str]) -> list[str]:
    """marks : (n, d), each cell's flag or 0."""

    @cache
    def describe(row: bytes) -> str:
        return "; ".join(
            f"{word}: {', '.join([name for name, m in zip(names, row, strict=True) if m == mark])}"
            for mark, word in enumerate(_WORDS, 1)
            if mark in row
        )

    texts, flagged = np.full(len(marks), "", object), marks.any(axis=1)
    texts[flagged] = list(map(describe, marks[flagged].view(f"V{len(names)}").ravel().tolist()))
    return texts.tolist()
