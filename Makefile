PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .venv/bin
# The pins were tested on Linux. Elsewhere some have no wheel, so pip takes the newest releases that have one.
VERSIONS := $(if $(filter Linux,$(shell uname -s)),--constraint constraints.txt,--prefer-binary)
INSTALL := $(BIN)/python -m pip install --quiet $(VERSIONS) --editable

.PHONY: install demo test lint docs

install: .venv/installed

demo: .venv/installed
	$(BIN)/stiefel train demo
	@echo "To see the curves: $(BIN)/tensorboard --logdir runs"

test: .venv/installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[boosting,cluster,dev]"
	touch $@ .venv/installed
