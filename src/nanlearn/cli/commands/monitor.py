from typing import Annotated

from typer import Exit, Option

from nanlearn.cli.options import ModelPath, Reading, TablePath, Unavailable

ALERTED = 3
"""The exit status. 1 and 2 are for errors."""


def monitor(
    model: ModelPath,
    table: TablePath,
    *,
    false_alarm_rate: Annotated[
        float, Option(metavar="SHARE", help="The chance of any false alert in 10,000 rows, at most.")
    ] = 0.05,
    unavailable: Unavailable = None,
    reading: Reading,
) -> None:
    """Replay a table's rows in order, and name the columns that go wrong.

    It finds those that go empty, stick, change unit or drift. The exit status is 3 if there was an alert.
    """
    import nanlearn
    from nanlearn.cli.work.alerts import show_alerts
    from nanlearn.cli.work.display import progress
    from nanlearn.cli.work.reading import read_model, read_options
    from nanlearn.core.errors import InputError
    from nanlearn.streams import Files

    watcher = nanlearn.Monitor(read_model(model), false_alarm_rate=false_alarm_rate)
    try:
        with progress("Reading"):
            watcher.update(Files(table, read_options(reading, unavailable=unavailable)), unavailable or None)
    except InputError:
        if watcher.alerts(ended=True):  # of a long file's earlier batches
            show_alerts(watcher)
        raise
    show_alerts(watcher)
    if watcher.alerts(ended=True):
        raise Exit(ALERTED)
