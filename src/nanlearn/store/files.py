"""Write and read a model file."""

from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from nanlearn.core.errors import InputError
from nanlearn.models import FillingModel, Model
from nanlearn.store.archive import read_archive, write_archive
from nanlearn.store.objects import Flattener, rebuild
from nanlearn.store.parameters import parameter_from_json, parameter_to_json
from nanlearn.store.probe import probe


@dataclass(frozen=True)
class ModelFile:
    """A model, with the public name and the parameters of the estimator that fitted it."""

    estimator: str
    parameters: dict[str, Any]
    model: Model | FillingModel


def write_model_file(content: ModelFile, path: str | PathLike[str]) -> None:
    flat = Flattener()
    flat.node(content.model)
    manifest = {
        "written_by": f"nanlearn {version('nanlearn')}",
        "estimator": content.estimator,
        "parameters": {name: parameter_to_json(name, value) for name, value in content.parameters.items()},
        "objects": flat.objects,
    }
    write_archive(Path(path), manifest, flat.arrays)


def read_model_file(path: str | PathLike[str]) -> ModelFile:
    """Read and check a file. `OSError` if it cannot be opened, `InputError` for anything wrong inside."""
    path = Path(path)
    with path.open("rb") as file:
        try:
            manifest, arrays = read_archive(file, path)
            return _rebuild(manifest, arrays)
        except InputError:
            raise
        except Exception as error:  # arbitrary bytes can upset zipfile, json, NumPy or a model in any way
            raise damaged(path, error) from error


def damaged(path: str | PathLike[str], cause: Exception) -> InputError:
    reason = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause)[:200].rstrip(".")
    return InputError(
        f"The model file {path} is damaged: {reason or type(cause).__name__}. Copy it again from its source, "
        "or fit the model again."
    )


def _rebuild(manifest: dict[str, Any], arrays: list[Any]) -> ModelFile:
    model = rebuild(manifest["objects"], arrays)
    if not (isinstance(model, Model | FillingModel) and isinstance(manifest["estimator"], str)):
        raise ValueError("it holds no model")
    probe(model)
    parameters = {name: parameter_from_json(node) for name, node in manifest["parameters"].items()}
    return ModelFile(manifest["estimator"], parameters, model)
