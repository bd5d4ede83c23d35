import pytest
from large_tables import BUDGET


@pytest.fixture(autouse=True)
def tiny_budget(monkeypatch, tmp_path):
    monkeypatch.setenv("NANLEARN_MEMORY", BUDGET)
    monkeypatch.chdir(tmp_path)
