PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo gpu test

demo: .venv/installed-demo
	$(BIN)/python examples/demo.py

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist loadfile

# For example: make bench ROWS=filter/float32,smooth SHAPE=500x3000
bench: .venv/installed-bench
	$(BIN)/python -m bench --rows="$(ROWS)" --shape="$(SHAPE)"

# Parity with the CPU, then the GPU's benchmark rows. It needs a GPU with a CUDA 13 driver.
gpu: .venv/installed-test .venv/installed-bench
	$(BIN)/python -m pip install --quiet cupy-cuda13x
	$(BIN)/python -c "import ewfast.gpu; ewfast.gpu.require()"
	$(BIN)/pytest -n auto tests/test_gpu_parity.py
	$(BIN)/python -m bench --rows=gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
