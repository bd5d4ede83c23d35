"""What people see on a terminal. No text is ever read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from nanlearn.cli.errors import printable
from nanlearn.core.progress import on_progress

_MOST_COLUMNS = 100


def show(*sections: RenderableType, wrap: bool = True) -> None:
    """Print to standard output, with a blank line between sections. What users copy must not `wrap`."""
    console = _console()
    console.width = min(console.width, _MOST_COLUMNS) if console.is_terminal else _MOST_COLUMNS
    with console.capture() as capture:
        for section in sections:
            console.print(section, soft_wrap=not wrap)
            console.line()
    text = "\n".join(line.rstrip() for line in capture.get().rstrip().splitlines())
    text = text.replace("\N{MINUS SIGN}", "-")  # as the pages write it, which many consoles cannot
    print(text.encode(console.encoding, "replace").decode(console.encoding))


@contextmanager
def progress(label: str) -> Iterator[None]:
    """On a terminal, a bar on standard error that follows `report_progress` and vanishes at the end."""
    console = _console(stderr=True)
    if not console.is_terminal:
        yield
        return
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        with on_progress(lambda step, done: bar.update(task, description=step, completed=done, total=1)):
            yield


def facts(rows: Iterable[tuple[str, RenderableType]]) -> Table:
    """Headings on the left, and what they say on the right."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for heading, content in rows:
        grid.add_row(heading, _cell(content))
    return grid


def figures(headings: Sequence[str], rows: Iterable[Sequence[RenderableType]]) -> Table:
    """A table whose first column names each row and whose others hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, heading in enumerate(headings):
        table.add_column(_cell(heading), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    return table


def _cell(content: RenderableType) -> RenderableType:
    return Text(printable(content)) if isinstance(content, str) else content


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
