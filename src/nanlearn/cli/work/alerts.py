"""What `nanlearn monitor` shows."""

import shlex

from rich.table import Table
from rich.text import Text

from nanlearn.cli.errors import printable
from nanlearn.cli.work.display import facts, show
from nanlearn.core.wording import count
from nanlearn.diagnostics.monitor import Alert, Monitor


def show_alerts(monitor: Monitor) -> None:
    alerts, seen = monitor.alerts(ended=True), count(monitor.n_rows, "row")
    if not alerts:
        show(Text(f"No alert in {seen}."))
        return
    summary = f"{count(len(alerts), 'alert')} in {seen}."
    if not (lost := monitor.unavailable()):
        show(alert_facts(alerts), Text(summary))
        return
    show(alert_facts(alerts), Text(f"{summary} Until the columns are mended, predict with"))
    names = ",".join('"' + name.replace('"', '""') + '"' if "," in name else name for name in lost)
    show(Text(printable(f"--unavailable {shlex.quote(names)}")), wrap=False)


def alert_facts(alerts: list[Alert]) -> Table:
    return facts(
        (f"row {a.row:,}: {a.kind}", a.message + (f" It was over by row {a.ended:,}." if a.ended else ""))
        for a in alerts
    )
