"""An estimator's constructor parameters as JSON, and back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}


@dataclass(frozen=True)
class NotSaved:
    """Stands for a parameter that was code or rows, such as a splitter. Predicting never needs one."""

    type_name: str


def parameter_to_json(name: str, value: Any) -> Any:
    # Ready-made splits are plain numbers, but they describe training rows.
    if name != "cv" or np.isscalar(value) or value is None:
        try:
            return _to_json(value)
        except TypeError:
            pass
    return {"not_saved": value.type_name if isinstance(value, NotSaved) else type(value).__name__}


def parameter_from_json(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    match tag:
        case "float":
            return float(content)
        case "not_saved":
            return NotSaved(str(content))
        case "dict":
            return {parameter_from_json(key): parameter_from_json(value) for key, value in content}
    return _COLLECTIONS[tag](map(parameter_from_json, content))


def _to_json(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy scalars and arrays, a dataframe's columns
        value = value.tolist()
    match value:
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | int() | float() | str():
            return value
        case Mapping():
            return {"dict": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
        case set() | frozenset():
            return {"set": sorted(map(_to_json, value), key=repr)}
        case tuple():
            return {"tuple": list(map(_to_json, value))}
        case list() | range():
            return {"list": list(map(_to_json, value))}
    raise TypeError(f"{type(value).__name__} is not plain data")
