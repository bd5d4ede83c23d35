PYTHON ?= python3

.PHONY: demo test test-oldest lint

demo: .venv-demo/installed
	.venv-demo/bin/nanlearn demo

test: .venv/installed
	.venv/bin/pytest -n auto

test-oldest: .venv/installed
	.venv/bin/uv venv --quiet --allow-existing --python $(PYTHON) .venv-oldest
	.venv/bin/uv pip install --quiet --python .venv-oldest --resolution lowest-direct --editable ".[dev]"
	.venv-oldest/bin/pytest -n auto

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[dev]"
	touch $@
