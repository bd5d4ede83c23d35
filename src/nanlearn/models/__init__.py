"""A fitted predictor joined to its schema: users' tables in, answers out, without scikit-learn."""

from nanlearn.models.filling import FillingModel
from nanlearn.models.model import Model

__all__ = ["FillingModel", "Model"]
