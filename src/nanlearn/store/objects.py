"""A tree of frozen dataclasses as a flat list of JSON objects, and back.

An object refers only to earlier ones, so a file cannot describe a cycle, and what several parts of a model
share is stored once and is still shared after loading.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nanlearn.core.errors import InputError
from nanlearn.store.fields import check_fields, field_types
from nanlearn.store.registry import class_named, name_of

MAX_PARTS = 10**6
"""Objects in a model, counting a shared one at each use: sharing could otherwise hide endless work."""


class Flattener:
    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[NDArray[Any]] = []
        self._nodes: dict[int, dict[str, int]] = {}

    def node(self, value: Any) -> Any:
        """The JSON that stands for `value`."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.node(item) for item in value]
        if id(value) not in self._nodes:
            self._nodes[id(value)] = self._array(value) if _is_numeric_array(value) else self._object(value)
        return self._nodes[id(value)]

    def _array(self, array: NDArray[Any]) -> dict[str, int]:
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1, "non_finite": _count_non_finite(array)}

    def _object(self, value: Any) -> dict[str, int]:
        cls: type = type(value)
        values = {name: getattr(value, name) for name in field_types(cls)} if _is_record(value) else {}
        # Fields first, so that a refusal names the estimator inside rather than our wrapper around it.
        fields = {name: self.node(field) for name, field in values.items()}
        if not (name := name_of(cls)):
            raise InputError(
                f"This model holds a {cls.__name__}, but a model file holds only nanlearn's own numbers, "
                "never the code of an estimator that you supplied. Fit with a built-in choice, or pickle it."
            )
        check_fields(cls, values)  # so that no file is written that could not be read
        self.objects.append({"class": name, "fields": fields})
        return {"object": len(self.objects) - 1}


def rebuild(entries: list[dict[str, Any]], arrays: list[NDArray[Any]]) -> Any:
    """The last object of a `Flattener`'s list. A list that none wrote may raise any kind of exception."""
    objects: list[Any] = []
    parts: list[int] = []

    def value(node: Any) -> Any:
        match node:
            case list():
                return tuple(map(value, node))
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"object": int(number)} if 0 <= number < len(objects):
                parts[-1] += parts[number]
                return objects[number]
            case {"array": int(number), "non_finite": int(expected)} if 0 <= number < len(arrays):
                if _count_non_finite(arrays[number]) != expected:
                    raise ValueError(f"array {number} holds numbers that are not finite")
                return arrays[number]
            case dict():
                raise ValueError("it refers to a part that it does not hold")
        return node

    for entry in entries:
        parts.append(1)
        cls = class_named(entry["class"])
        values = {name: value(node) for name, node in entry["fields"].items()}
        if parts[-1] > MAX_PARTS:
            raise ValueError(f"it describes more than {MAX_PARTS:,} parts")
        check_fields(cls, values)
        objects.append(cls(**values))
    return objects[-1]


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and type(value).__module__.startswith("nanlearn.")


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _count_non_finite(array: NDArray[Any]) -> int:
    return int(array.size - np.count_nonzero(np.isfinite(array)))
