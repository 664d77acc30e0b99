PYTHON ?= python3
BIN := .venv/bin

PYTEST := $(BIN)/pytest -q -rs -n auto --dist loadgroup

.PHONY: demo test test-slow lint docs

demo: .venv/.installed
	$(BIN)/batchgate demo

test: .venv/.installed
	$(PYTEST) -m 'not slow'
	@echo "Left out: PostgreSQL, OpenSearch, S3, Spark, the browser, and the longest sweeps. 'make test-slow' runs them."

test-slow: .venv/.installed
	$(PYTEST) -m slow

docs: .venv/.installed
	$(BIN)/python docs/generate.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
