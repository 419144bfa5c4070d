VENV ?= .venv
PYTHON ?= python3
PYTEST_FLAGS ?=
BIN = $(VENV)/bin

.PHONY: demo docs test lint install

# Trains on the Wisconsin breast cancer data that scikit-learn bundles, and leaves its files in demo/.
demo: $(VENV)/.installed
	mkdir -p demo
	$(BIN)/python examples/demo_data.py demo
	$(BIN)/dlmdist train demo/train.csv --label diagnosis -o demo/model.json
	$(BIN)/dlmdist evaluate demo/model.json demo/test.csv
	$(BIN)/dlmdist report demo/model.json demo/test.csv -o demo/report.html
	$(BIN)/dlmdist export demo/model.json --to sql > demo/rules.sql

# Runs the manual's examples, and rewrites the output and the pictures that it shows.
docs: $(VENV)/.installed-test
	DLMDIST_REWRITE_DOCS=1 $(BIN)/python -m pytest tests/test_docs.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@ $(VENV)/.installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
