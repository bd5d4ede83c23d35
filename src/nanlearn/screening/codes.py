"""Values that stand for a gap though nobody declared them: -999, 9 on a scale of 1 to 5, a BMI of 0."""

import numpy as np

from nanlearn.core.data import Bools, Floats, Ints

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_SENTINELS = [nines + tail for nines in _NINES for tail in (0, 0.9, 0.99)] + [2.0**15 - 1, 2.0**31 - 1]
_SURVEY_CODES = [7, 8, 9, *(nines - less for nines in _NINES for less in (1, 2, 3))]
_SURVEY_CODES += [nines // 9 * digit for nines in _NINES for digit in (6, 7, 8)]


def _in_both_precisions(values: list[float]) -> Floats:
    return np.union1d(values, np.array(values, np.float32))


SENTINELS = _in_both_precisions([*_SENTINELS, *np.negative([*_SENTINELS, 1, 9, 9.9, 9.99, 2**15, 2**31])])
"""Values that say "no reading" wherever they are out of place."""
_USUAL_CODES = np.union1d(SENTINELS, [*_SURVEY_CODES, *np.negative([*_SURVEY_CODES, 2, 3, 4, 5, 6])])
_PLACEHOLDER_DAYS = "0001-01-01 1753-01-01 1800-01-01 1899-12-30 1899-12-31 1900-01-01 1901-01-01 1904-01-01"
_PLACEHOLDER_DAYS += " 1970-01-01 2099-01-01 2099-12-31 2100-01-01 2999-12-31 9999-01-01 9999-12-31"
PLACEHOLDER_DATES = np.array(_PLACEHOLDER_DAYS.split(), "M8[s]").astype(float)
"""What programs and clerks write for no date, in seconds since 1970."""

_MOST_AT_AN_END = 5
"""Surveys use several codes side by side, such as 97, 98 and 99."""
_FREQUENT, _FREQUENT_SHARE = 5, 0.005
_REAL_ZEROS = 0.5
"""Zeros in this share of the rows mean "none"."""
_VARIED = 10
"""Distinct values, from which a column is a measurement rather than a scale."""
_SPIKE, _NEIGHBOURS = 5, 5


def is_among(values: Floats, ordered: Floats) -> Bools:
    """`np.isin`, which would sort these again on every call."""
    return ordered.take(ordered.searchsorted(values), mode="clip") == values


def is_usual_code(values: Floats) -> Bools:
    """Any other code, such as 0, may be a real value."""
    return is_among(values, _USUAL_CODES) | (is_among(values, PLACEHOLDER_DATES) & (values != 0))


def find_codes(ordered: Floats, is_date: Bools) -> list[list[float]]:
    """Each column's codes. `ordered` is (d, n): a sample of each column, sorted, with its gaps last."""
    codes: list[list[float]] = [[] for _ in ordered]
    is_tied = (ordered[:, _FREQUENT - 1 :] == ordered[:, : 1 - _FREQUENT]).any(axis=1)
    has_usual_end = is_usual_code(ordered[:, 0]) | is_usual_code(np.fmax.reduce(ordered, axis=1))
    for j in np.flatnonzero(is_tied | has_usual_end):
        codes[j] = _outlying_codes(*counted(ordered[j]), is_date[j])
    # A code that is plain in one column may hide among another's values. Zero is too often a real value.
    plain = {code for j, found in enumerate(codes) if not is_date[j] for code in found if code}
    for code in sorted(plain):
        for j in np.flatnonzero((ordered == code).any(axis=1) & ~is_date):
            if code not in codes[j] and _stands_out(
                code, *counted(ordered[j][~np.isin(ordered[j], codes[j])])
            ):
                codes[j].append(code)
    return [sorted(found) for found in codes]


def counted(ordered: Floats) -> tuple[Floats, Ints]:
    """The distinct values of a sorted column, and their counts."""
    ordered = ordered[: ordered.searchsorted(np.nan)]
    is_edge = np.ones(len(ordered) + 1, bool)
    is_edge[1:-1] = ordered[1:] != ordered[:-1]
    edges = is_edge.nonzero()[0]
    return ordered[edges[:-1]], edges[1:] - edges[:-1]


def frequent_values(ordered: Floats) -> Floats:
    values, counts = counted(ordered)
    return values[counts >= max(_FREQUENT, _FREQUENT_SHARE * counts.sum())]


def _outlying_codes(values: Floats, counts: Ints, is_date: bool) -> list[float]:
    """The codes at either end of a column's distinct values."""
    codes: list[float] = []
    total, usual_codes = int(counts.sum()), PLACEHOLDER_DATES if is_date else _USUAL_CODES
    for _ in range(2):
        most = max(min(_MOST_AT_AN_END, len(values) - 2), 0)
        candidates, n_unusual = [], 0
        ends = values[:most].tolist(), counts[:most].tolist(), is_among(values[:most], usual_codes).tolist()
        for k, (value, count, is_usual) in enumerate(zip(*ends, strict=True)):
            is_frequent = count >= _FREQUENT and (is_usual or count >= _FREQUENT_SHARE * total)
            # Several frequent values that are no usual codes are a second group of real ones.
            if (n_unusual := n_unusual + (is_frequent and not is_usual)) > 1:
                break
            is_real_zero = value == 0 and count >= _REAL_ZEROS * total and not is_date
            if (is_frequent or (is_usual and abs(value) > 9)) and not is_real_zero:
                candidates.append((k, value, is_usual, is_frequent))
        for k, value, is_usual, is_frequent in reversed(candidates):
            if _is_apart(value, values[k + 1 :], counts[k + 1 :], is_usual, is_frequent):
                codes += [code for at, code, _, _ in candidates if at <= k]
                values, counts = values[k + 1 :], counts[k + 1 :]
                break
        values, counts = values[::-1], counts[::-1]
    return codes


def _is_apart(value: float, rest: Floats, counts: Ints, is_usual: bool, is_frequent: bool) -> bool:
    """Whether a value is too far from the `rest`, which start with the nearest, to be one of them."""
    distance, half_range = abs(rest[0] - value), abs(rest[len(rest) // 2] - rest[0])
    is_varied = len(rest) >= _VARIED
    if is_varied and value < 0 <= rest[0] and (is_usual or distance > half_range / 2):
        return is_frequent or value < -9
    if is_usual:
        step = np.abs(np.diff(rest[:_VARIED])).max()
        return bool(distance >= 3 * step and distance > (1 if is_frequent else 4) * half_range)
    if value == 0 and is_varied:
        near, median = rest[np.searchsorted(np.cumsum(counts), np.array([0.16, 0.5]) * counts.sum())]
        sd = abs(median - near)
        return bool(abs(median) > 4 * sd and distance > max(sd, 3 * abs(rest[1] - rest[0])))
    return bool(is_varied and distance > 3 * half_range and distance > abs(rest[-2] - rest[0]) / 2)


def _stands_out(code: float, values: Floats, counts: Ints) -> bool:
    """Whether another column's code is the only negative value here, or far commoner than its neighbours."""
    at = int(np.searchsorted(values, code))
    if code < -9 and at == 0 and (len(values) == 1 or values[1] >= 0):
        return True
    around = np.delete(counts, at)[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
    return bool(len(values) >= _VARIED and counts[at] >= _SPIKE * around.max())
