from pathlib import Path
from typing import Annotated

from typer import Option

from nanlearn.cli.methods import METHODS
from nanlearn.cli.options import Reading, Roles, TablePath, Tuning
from nanlearn.cli.outputs import check_output
from nanlearn.core.errors import InputError


def fit(
    table: TablePath,
    *,
    out: Annotated[Path, Option(metavar="MODEL", help="Where to write the model.")],
    method: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "auto",
    roles: Roles,
    tuning: Tuning,
    reading: Reading,
) -> None:
    """Learn to predict one column of a table from the others.

    Any cell may be a gap. Rows with no target are left out. The columns given as --weight, --group and
    --time-order are not learned from.
    """
    if method not in METHODS:
        raise InputError(f"--method is {method!r}, but must be one of {', '.join(METHODS)}.")
    check_output(out, table)

    from nanlearn.cli.work.display import progress, show

    with progress("Reading"):
        from nanlearn.cli.work.fitting import fit_method
        from nanlearn.cli.work.reading import read_training
        from nanlearn.cli.work.summary import fit_summary
        from nanlearn.estimators.persistence import save

        training = read_training(table, roles, reading)
    with progress("Fitting"):
        estimator = fit_method(method, training, tuning)
        save(estimator, out)
    show(fit_summary(estimator, training, table.name, out))
