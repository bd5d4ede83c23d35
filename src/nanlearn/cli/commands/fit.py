from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from nanlearn.cli.methods import METHODS
from nanlearn.cli.options import Reading, Roles, Scale, TablePath, Tuning
from nanlearn.core.atomic import check_output
from nanlearn.core.errors import InputError


def fit(
    table: TablePath,
    *,
    out: Annotated[Path, Option(metavar="MODEL", help="Where to write the model.")],
    method: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "auto",
    roles: Roles,
    tuning: Tuning,
    reading: Reading,
    scale: Scale,
) -> None:
    """Learn to predict one column of a table from the others.

    Any cell may be a gap. Rows with no target are left out. The columns given as --weight, --group and
    --time-order are not learned from. A table that would not fit in memory is streamed.
    """
    if method not in METHODS:
        raise InputError(f"--method is {method!r}, but must be one of {', '.join(METHODS)}.")
    check_output(out, table)

    from nanlearn.cli.work.display import progress, show

    with ExitStack() as resources:
        with progress("Reading"):
            from nanlearn.cli.work.fitting import fit_method
            from nanlearn.cli.work.reading import at_scale, read_training
            from nanlearn.cli.work.summary import fit_summary
            from nanlearn.core.threads import thread_limit
            from nanlearn.estimators.persistence import save

            resources.enter_context(at_scale(scale))
            with thread_limit(tuning.jobs):
                training = read_training(table, roles, reading, tuning.seed)
        with progress("Fitting"):
            estimator = fit_method(method, training, tuning)
            save(estimator, out)
    show(fit_summary(estimator, training, table.name, out))
