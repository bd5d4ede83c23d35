import io

import pandas as pd
import pytest
from every_estimator import fitted, patients
from typer.testing import CliRunner

from nanlearn import save
from nanlearn.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in a folder that has train.csv and new.csv. Returns its result, with `table()`."""
    monkeypatch.chdir(tmp_path)
    for name, (X, y) in {"train.csv": patients(), "new.csv": patients(200, seed=1)}.items():
        X.assign(y=y).to_csv(name, index=False)

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.table = lambda **options: pd.read_csv(io.StringIO(result.stdout), **options)
        return result

    return run


def saved(name, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.nanlearn"
    save(fitted(name), path)
    return path


@pytest.fixture(scope="session")
def regressor(tmp_path_factory):
    return saved("AutoRegressor", tmp_path_factory)


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    return saved("AutoClassifier", tmp_path_factory)
