import pytest
from large_tables import BUDGET, SAMPLED

from nanlearn.estimators import gaussian


@pytest.fixture(autouse=True)
def tiny_budget(monkeypatch, tmp_path):
    monkeypatch.setenv("NANLEARN_MEMORY", BUDGET)
    monkeypatch.setattr(gaussian, "MOST_SAMPLED", SAMPLED)
    monkeypatch.chdir(tmp_path)
