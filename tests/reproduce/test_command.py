from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from nanlearn.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, ["reproduce", *arguments], catch_exceptions=False)


def test_it_writes_a_figure_and_a_table_and_prints_the_same_medians(run):
    result = run("ridge", "--quick", "--out", "new/folder")
    assert result.exit_code == 0
    assert sorted(path.name for path in Path("new/folder").iterdir()) == ["ridge.csv", "ridge.png"]
    table = pd.read_csv("new/folder/ridge.csv").set_index(["panel", "series", "x"])
    assert table.loc[("Toy", "Zero fill + linear (formula)", 32), "median"] == pytest.approx(1 / 33, 1e-3)
    line = next(
        line for line in result.stdout.splitlines() if line.startswith("Zero fill + linear (formula)")
    )
    assert line.split()[-2:] == ["0.333", "0.0303"]


def test_an_unknown_experiment_is_refused_with_the_choices(run):
    result = run("lasso")
    assert result.exit_code == 1
    assert "'lasso'" in result.stderr
    assert "random-features" in result.stderr
    assert not list(Path().iterdir())


def test_a_file_is_refused_as_the_folder(run):
    Path("notes").write_text("keep")
    result = run("ridge", "--out", "notes")
    assert result.exit_code == 1
    assert "Give a folder" in result.stderr
    assert Path("notes").read_text() == "keep"


def test_a_blocked_output_is_refused_before_any_experiment_runs(run):
    Path("reproduced/random-features.png").mkdir(parents=True)
    result = run("--quick")
    assert result.exit_code == 1
    assert [path.name for path in Path("reproduced").iterdir()] == ["random-features.png"]
