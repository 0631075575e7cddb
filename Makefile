PYTHON ?= python3
VENV ?= .venv
# `test` needs no compiler. `dev` adds pymilter, which needs a compiler and libmilter-dev.
EXTRA ?= test
BIN = $(VENV)/bin

.PHONY: serve test clean

serve: $(VENV)/installed
	$(BIN)/milterd serve $(ARGS)

test: $(VENV)/installed-$(EXTRA)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/pytest $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

clean:
	rm -rf $(VENV) dist .mypy_cache .pytest_cache .ruff_cache .hypothesis
