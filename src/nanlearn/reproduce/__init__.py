"""The experiments of the research that nanlearn rests on, each with a figure and a table.

Experiments are imported on first use, so that the command line starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nanlearn.core.errors import InputError

if TYPE_CHECKING:
    from nanlearn.reproduce.plan import Experiment

EXPERIMENTS = ("learning-curves", "consistency", "patterns", "ridge", "random-features")


def plan_experiment(name: str, *, quick: bool = False) -> "Experiment":
    """One of `EXPERIMENTS`, ready for `measure`. If `quick`, it is small and rough."""
    if name not in EXPERIMENTS:
        raise InputError(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
    return import_module(f"{__name__}.experiments.{name.replace('-', '_')}").plan(quick)
