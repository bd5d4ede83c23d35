"""Numbers as people read them, on a terminal or on a page."""


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def share(fraction: float) -> str:
    """A percentage that is never rounded to none or all."""
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:z,.0%}"


def figure(value: float) -> str:
    """Three significant digits or more, without an exponent for everyday sizes."""
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"
