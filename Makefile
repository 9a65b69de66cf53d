PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
LOWEST ?= $(VENV)/lowest
# A little of each library. `make test-lowest QUICK=tests` runs everything.
QUICK ?= tests/files tests/numeric/test_linear.py tests/backend/test_cli.py \
	tests/backend/test_engines.py tests/backend/test_selectable.py tests/backend/test_sessions.py
INSTALL = $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo test test-slow test-lowest lint install

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest -n 3 -m "not slow"

test-slow: install
	$(BIN)/pytest -n 2 -m slow

test-lowest: $(LOWEST)/installed
	NUMBA_CACHE_DIR=$(LOWEST)/numba $(LOWEST)/bin/pytest -n 2 $(QUICK)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/dev.installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(LOWEST)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[dev]'
	touch $@

$(VENV)/demo.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[embedded,examples,dashboard]'
	touch $@

$(VENV)/dev.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/demo.installed
