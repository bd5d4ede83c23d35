"""Numbers and lists as people read them."""

from collections.abc import Sequence

from nanlearn.diagnostics.answers import Record

UNKNOWN = "n/a"
MINUS = "\N{MINUS SIGN}"


def figure(value: float | None) -> str:
    """Three significant digits or more, without an exponent for everyday sizes."""
    if value is None:
        return UNKNOWN
    return (f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}").replace("-", MINUS)


def share(fraction: float | None) -> str:
    """A percentage that is never rounded to none or all."""
    if fraction is None:
        return UNKNOWN
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else _percent(fraction, 0)


def change(fraction: float, sign: str = "+") -> str:
    """A relative change, with a decimal while it is small."""
    if fraction > 10:
        return ">1,000%"
    digits = int(0 < abs(fraction) < 0.0995)
    return (sign if round(100 * fraction, digits) > 0 else "") + _percent(fraction, digits)


def relative(standing: Record, key: str = "difference") -> float:
    """A standing's `difference` or `margin`, as a share of the loss that it is compared with."""
    # The floor is for a perfect fit, whose loss is lost in the rounding of the other two.
    reference = max(standing["loss"] - standing["difference"], 1e-6 * standing["loss"])
    return (standing[key] or 0.0) / reference if reference > 0 else 0.0


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def series(words: Sequence[str], most: int = 3) -> str:
    """As in "a, b and c", or "a, b, c and 4 more"."""
    words = [*words[:most], f"{len(words) - most:,} more"] if len(words) > most else list(words)
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def gap_range(band: Record) -> str:
    fewest, most = band["fewest_gaps"], band["most_gaps"]
    return f"{fewest} to {most} gaps" if fewest < most else count(most, "gap") if most else "no gaps"


def _percent(fraction: float, digits: int) -> str:
    return f"{fraction:z,.{digits}%}".replace("-", MINUS)
