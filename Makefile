PYTHON ?= python3
BIN := .venv/bin

PYTEST := $(BIN)/pytest -q -rs -n auto --dist loadgroup

.PHONY: demo test test-slow compiled lint docs

demo: .venv/.installed
	$(BIN)/batchgate demo

test: compiled
	$(PYTEST) -m 'not slow'
	@echo "Left out: PostgreSQL, OpenSearch, S3, Spark, the browser, crashes, the scheduler, and other long tests. 'make test-slow' runs them."

test-slow: compiled
	$(PYTEST) -m slow

# Tests start many processes, which PYTHONDONTWRITEBYTECODE would have compile the source each time.
compiled: .venv/.installed
	$(BIN)/python -m compileall -q pipeline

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
