PYTHON ?= python3

.PHONY: demo test test-oldest lint

demo: .venv-demo/installed
	.venv-demo/bin/nanlearn demo

test: .venv/installed
	.venv/bin/pytest -n auto

test-oldest: .venv-oldest/installed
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

.venv-oldest/installed: pyproject.toml
	$(PYTHON) -m venv .venv-oldest
	sed '1,/^dependencies/d' pyproject.toml | grep -oE '[a-z][]a-z0-9,[-]*>=[0-9.]+' \
		| sed -E 's/\[.*\]//; s/>=/==/' > .venv-oldest/lowest.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/lowest.txt --editable ".[dev]"
	touch $@
