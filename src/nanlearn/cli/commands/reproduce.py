import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nanlearn.cli.options import Jobs
from nanlearn.core.atomic import check_output
from nanlearn.core.errors import DataNotice, InputError
from nanlearn.reproduce import EXPERIMENTS, plan_experiment


def reproduce(
    experiment: Annotated[
        str | None, Argument(metavar="EXPERIMENT", help=f"One of {', '.join(EXPERIMENTS)}. [default: all]")
    ] = None,
    *,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write figures and tables.")] = Path(
        "reproduced"
    ),
    quick: Annotated[
        bool, Option("--quick", help="One small run of each: a rough look, in seconds.")
    ] = False,
    jobs: Jobs = None,
) -> None:
    """Rerun the experiments of the research behind nanlearn.

    Each writes a figure and a table, and prints its findings. All five take several minutes.
    """
    from nanlearn.cli.work.display import progress

    names = EXPERIMENTS if experiment is None else (experiment,)
    with progress("Loading"):
        plans = {name: plan_experiment(name, quick=quick) for name in names}

        from nanlearn.cli.work.reproducing import run_experiment
        from nanlearn.core.threads import thread_limit

    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Give a folder.")
    out.mkdir(parents=True, exist_ok=True)
    paths = {name: (out / f"{name}.png", out / f"{name}.csv") for name in names}
    for path in (path for pair in paths.values() for path in pair):
        check_output(path)
    if quick:
        warnings.warn(
            "One small run is too rough for verdicts. Leave --quick out to get them right.",
            DataNotice,
            stacklevel=1,
        )
    with thread_limit(jobs):
        for name, plan in plans.items():
            run_experiment(plan, *paths[name])
