"""What is known of a gap, carried in the spare bits of its NaN, as Stata and SAS do.

Arrays keep their shape, `isnan` still finds every gap, and copies, files and clusters keep the bits.
Arithmetic may not, so read them from a table's own values. Any other NaN is of kind 0 and ordinary.

    bits 62-51  a quiet NaN    50-43  a signature    42-41  the role    40-34  the kind

A bounded cell has more:

    bit 33  whether it is never negative    32  whether its limit is excluded    31-0  that limit
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.data import Bools, Floats
from nanlearn.core.jit import for_kernels, kernel

PLAIN = 0
"""The kind of an empty cell. A column's codes for a gap are the kinds from 1."""
REFUSED, NOT_KNOWN, NOT_APPLICABLE = 122, 123, 124
"""The kinds that are read from words. A schema makes those seen in training codes of their column."""
BELOW, ABOVE = 125, 126
"""The kinds of a bounded cell, such as "<0.5": its value lies on that side of a limit."""
DISCARDED = 127
"""The kind of a cell that was recorded but is not used: a typo, or a level of too few rows."""
N_KINDS = 128

ORDINARY, INDICATED, IGNORABLE = range(3)
"""The roles. A model may read meaning into an ordinary gap. An indicated one is known to have some, and gets
an indicator column. An ignorable one says nothing about its row."""

KIND_SHIFT, ROLE_SHIFT, SIGNATURE_SHIFT = 34, 41, 43
SIGNATURE = 0xFFF_A5
BELOW_TAG, ABOVE_TAG = (
    SIGNATURE << SIGNATURE_SHIFT - KIND_SHIFT | IGNORABLE << ROLE_SHIFT - KIND_SHIFT | kind
    for kind in (BELOW, ABOVE)
)
"""The bits of a bounded cell from its kind upward."""
_NEVER_NEGATIVE, _STRICT = 1 << 33, 1 << 32
_ALL_BUT_SIGN = 0xFFF_FF


def gap(kind: Any = PLAIN, role: Any = ORDINARY) -> Any:
    """The NaN of this kind and role, or an array of them."""
    kind, role = np.asarray(kind, np.int64), np.asarray(role, np.int64)
    return (SIGNATURE << SIGNATURE_SHIFT | role << ROLE_SHIFT | kind << KIND_SHIFT).view(np.float64)


DISCARDED_CELL = float(gap(DISCARDED, IGNORABLE))


def bounded(limits: Any, is_below: Any, is_strict: Any = True) -> Floats:
    """The NaNs of cells that lie below or above these limits, which are kept to seven digits."""
    with np.errstate(over="ignore", invalid="ignore"):
        bits = np.asarray(limits, np.float32).view(np.uint32).astype(np.int64)
    return (np.where(is_below, BELOW_TAG, ABOVE_TAG) << KIND_SHIFT | is_strict * _STRICT | bits).view(
        np.float64
    )


def never_negative(cells: Floats) -> Floats:
    """These bounded cells, with ranges that start at 0 or later."""
    return (cells.view(np.int64) | _NEVER_NEGATIVE).view(np.float64)


def are_bounded(values: Floats) -> Bools:
    return _is_bounded(np.asarray(values, np.float64).view(np.int64))


def _is_bounded(bits: Any) -> Any:
    tags = bits >> KIND_SHIFT
    return (tags == BELOW_TAG) | (tags == ABOVE_TAG)


is_bounded = kernel(_is_bounded)
"""For kernels, of one cell's bits."""


def with_fills(values: Floats, fills: Floats | float) -> Floats:
    """(n, d): a copy with `fills` in its gaps, from one row of them or from n.

    `np.where` takes several times as long, as it mispredicts a branch at each gap.
    """
    if np.shape(fills) != values.shape:
        fills = np.full((1, values.shape[1]), fills)
    return _with_fills(for_kernels(values), for_kernels(np.asarray(fills)))


@kernel
def _with_fills(values: Floats, fills: Floats) -> Floats:
    filled = np.empty(values.shape)
    for i in range(len(values)):
        own = min(i, len(fills) - 1)
        for j in range(values.shape[1]):
            x, fill = values[i, j], fills[own, j]
            filled[i, j] = x if x == x else fill
    return filled


def limits_of(values: Floats) -> Floats:
    """(2, ...): the least and the greatest value that each bounded cell may have. All others are infinite."""
    ends, at = np.multiply.outer([-np.inf, np.inf], np.ones(values.shape)), are_bounded(values)
    if at.any():
        bits = values[at].view(np.int64)
        distinct, which = np.unique(bits.astype(np.uint32).view(np.float32), return_inverse=True)
        limits = distinct.astype(str).astype(np.float64)[which]  # 0.1 again, not 0.100000001
        is_below = bits >> KIND_SHIFT == BELOW_TAG
        limits = np.where(bits & _STRICT, np.nextafter(limits, np.where(is_below, -np.inf, np.inf)), limits)
        ends[0, at] = np.maximum(
            np.where(is_below, -np.inf, limits), np.where(bits & _NEVER_NEGATIVE, 0, -np.inf)
        )
        ends[1, at] = np.where(is_below, limits, np.inf)
    return ends


def kinds_of(values: Floats) -> NDArray[np.int64]:
    """Each gap's kind, and 0 for a recorded value."""
    return _field(values, KIND_SHIFT, N_KINDS - 1)


def are_empty(values: Floats) -> Bools:
    """The gaps of the user's table, without the recorded cells that were discarded."""
    empty = np.isnan(values)
    empty[empty] = kinds_of(values[empty]) != DISCARDED
    return empty


def roles_of(values: Floats) -> NDArray[np.int64]:
    """Each gap's role, and 0 for a recorded value."""
    return _field(values, ROLE_SHIFT, 3)


def _field(values: Floats, shift: int, mask: int) -> NDArray[np.int64]:
    bits = np.asarray(values, np.float64).view(np.int64)
    return (bits >> shift & mask) * (bits >> SIGNATURE_SHIFT & _ALL_BUT_SIGN == SIGNATURE)
