"""Keep a short run short."""

import sys

import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_arrow_from_loading_pandas() -> None:
    """For a command that will hand Arrow no pandas object.

    On making its first array, Arrow imports pandas, if installed, only to recognise its types. It tries once.
    """
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
