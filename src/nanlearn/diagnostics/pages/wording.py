"""Numbers and lists for the page, where a figure may be unknown and a minus is no hyphen."""

import math
from collections.abc import Sequence

from nanlearn.core import wording as plain
from nanlearn.core.wording import count as count
from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.validation.subgroups import ALL, CLASS, GAPS

UNKNOWN = "n/a"
MINUS = "\N{MINUS SIGN}"


def figure(value: float | None) -> str:
    return UNKNOWN if value is None else plain.figure(value).replace("-", MINUS)


def share(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else plain.share(fraction).replace("-", MINUS)


def change(fraction: float, sign: str = "+") -> str:
    """A relative change, with a decimal while it is small."""
    if fraction > 10:
        return ">1,000%"
    digits = int(0 < abs(fraction) < 0.0995)
    percent = f"{fraction:z,.{digits}%}".replace("-", MINUS)
    return sign + percent if round(100 * fraction, digits) > 0 else percent


def relative(paired: Record, key: str = "difference") -> float:
    """A `difference` or its `margin`, as a share of the loss that it is compared with."""
    # The floor is for a perfect fit, whose loss is lost in the rounding of the other two.
    reference = max(paired["loss"] - paired["difference"], 1e-6 * paired["loss"])
    return (paired[key] or 0.0) / reference if reference > 0 else 0.0


def series(words: Sequence[str], most: int = 3) -> str:
    """As in "a, b and c", or "a, b, c and 4 more"."""
    words = [*words[:most], f"{len(words) - most:,} more"] if len(words) > most else list(words)
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def risk(value: float) -> str:
    return f"{100 * value:#.{3 if value > 0.985 else 2}g}".rstrip(".") + "%"


def amount(value: float, curve: Record) -> str:
    """A mean of this curve's outcome. A quantity gets the digits that tell the curve's bins apart."""
    if "roc" in curve:
        return risk(value)
    means = [mean for part in curve["bins"] for mean in (part["predicted"], part["observed"]["value"])]
    return _rounded(value, min(max(means) - min(means), abs(value)) / 10)


def score(line: Record, key: str = "value") -> str:
    """A score or an end of its interval, each rounded by the interval's width."""
    if (value := line[key]) is None:
        return UNKNOWN
    if line.get("metric") in ("coverage", "accuracy"):
        return f"{value:.1%}"
    return _rounded(value, (line["upper"] or 0) - (line["lower"] or 0))


def _rounded(value: float, size: float) -> str:
    """At the second digit of `size`."""
    digits = 1 - math.floor(math.log10(size or abs(value) / 10 or 1))
    if digits > 6 or abs(value) >= 1e12:
        return figure(value)
    return f"{round(value, digits):z,.{max(digits, 0)}f}".replace("-", MINUS)


def interval(line: Record) -> str:
    return UNKNOWN if line["lower"] is None else f"{score(line, 'lower')} to {score(line, 'upper')}"


def estimate(line: Record) -> str:
    return score(line) if line["lower"] is None else f"{score(line)} ({interval(line)})"


def subgroup(line: Record) -> str:
    prefix = {ALL: "", GAPS: "rows with ", CLASS: "class "}.get(line["by"], f"{line['by']} = ")
    return prefix + line["group"]


def tick(value: float, is_share: bool) -> str:
    if is_share:
        return f"{100 * value:z.6g}%".replace("-", MINUS)
    unit, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M")) if abs(value) >= pair[0]), (1, ""))
    return f"{value / unit:z,.6g}{suffix}".replace("-", MINUS)
