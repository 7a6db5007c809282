PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo test

demo: .venv/installed-demo
	$(BIN)/python examples/demo.py

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n auto --dist loadfile

# For example: make bench ROWS=filter/float32,smooth SHAPE=500x3000
bench: .venv/installed-bench
	$(BIN)/python -m bench --rows="$(ROWS)" --shape="$(SHAPE)"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
