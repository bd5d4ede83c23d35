"""Checks on an output path, made before the long work."""

from contextlib import suppress
from pathlib import Path

from nanlearn.core.atomic import atomic_write
from nanlearn.core.errors import InputError


class _Rehearsal(Exception):
    """Leaves `atomic_write` before it replaces anything."""


def check_output(path: Path | None, *inputs: Path) -> None:
    """Refuse a path that cannot be written, or that would overwrite or join one of `inputs`."""
    if path is None:
        return
    for source in filter(Path.exists, inputs):
        if path.exists() and path.samefile(source):
            raise InputError(f"The output {path} is also an input, which would be lost. Choose another name.")
        if source.resolve() in path.resolve().parents:
            raise InputError(f"The output {path} is inside the input folder {source}. Choose another folder.")
    # Opening a named pipe just to close it would end its reader.
    if not path.is_fifo():
        with suppress(_Rehearsal), atomic_write(path):
            raise _Rehearsal
