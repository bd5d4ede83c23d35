"""Group rows by their pattern of gaps."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from nanlearn.core.data import Bools, Ints
from nanlearn.core.jit import kernel


@dataclass(frozen=True)
class Patterns:
    """The p distinct patterns among n rows, in order of first appearance.

    of_row : (n,), each row's pattern.
    masks : (p, d), True at a gap.
    """

    of_row: Ints
    masks: Bools

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.of_row, minlength=len(self.masks))

    def rows_by_pattern(self) -> tuple[Ints, Ints]:
        """`order` and `starts` such that pattern k has the rows `order[starts[k] : starts[k + 1]]`."""
        return group_rows(self.of_row, len(self.masks))


def group_rows(labels: Ints, count: int) -> tuple[Ints, Ints]:
    narrow = labels.astype(np.min_scalar_type(count))  # 16 bits get a radix sort
    return np.argsort(narrow, kind="stable"), np.append(0, np.cumsum(np.bincount(labels, minlength=count)))


def find_patterns(mask: Bools) -> Patterns:
    mask = np.ascontiguousarray(mask)
    of_row = np.empty(len(mask), np.int64)
    first_row = np.empty(len(mask), np.int64)
    table = np.full(1 << (2 * len(mask)).bit_length(), -1, np.int64)
    count = _number_patterns(mask, _column_codes(mask.shape[1]), table, of_row, first_row)
    return Patterns(of_row, mask[first_row[:count]])


@cache
def _column_codes(width: int) -> Ints:
    """A pattern's hash is the sum of these over its gaps."""
    return np.random.default_rng(0).integers(2**40, size=width)


@kernel
def _number_patterns(mask: Bools, codes: Ints, table: Ints, of_row: Ints, first_row: Ints) -> int:
    """Open addressing in `table`, whose size is a power of two above the number of rows."""
    n, d = mask.shape
    count = 0
    for i in range(n):
        code = 0
        for j in range(d):
            code += mask[i, j] * codes[j]
        slot = code & (len(table) - 1)
        while table[slot] >= 0:
            other, differences = first_row[table[slot]], 0
            for j in range(d):
                differences += mask[i, j] != mask[other, j]
            if differences == 0:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], first_row[count] = count, i
            count += 1
        of_row[i] = table[slot]
    return count
