PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo test test-graph test-models lint docs benchmarks

setup: .venv/core.installed

demo: setup
	$(BIN)/python manage.py demo

# Two groups of about equal duration run in parallel. Only test-models starts Neo4j on its default port.
GRAPH_TESTS := tests/commands tests/generation tests/graph tests/retrieval

test: .venv/dev.installed
	$(MAKE) --jobs 2 --keep-going --output-sync test-graph test-models

test-graph: .venv/dev.installed
	$(BIN)/pytest $(GRAPH_TESTS)

test-models: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest $(addprefix --ignore ,$(GRAPH_TESTS))

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

docs: .venv/dev.installed
	$(BIN)/python docs/generate_api.py

benchmarks: .venv/dev.installed
	$(BIN)/python benchmarks/all.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev,neo4j-local,cluster,models,py2neo]'
	touch $@ .venv/core.installed
