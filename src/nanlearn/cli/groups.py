"""Options that several commands share, declared once as the fields of a dataclass."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each dataclass parameter of `command` as its fields, and gather them again for the call."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def flat(**arguments: Any) -> None:
        gathered = {
            name: group(**{field.name: arguments.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**arguments, **gathered)

    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    flat.__signature__ = signature  # type: ignore[attr-defined]
    return flat
