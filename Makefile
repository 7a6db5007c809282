PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo gpu test wheels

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

# Parity with the CPU, then the GPU's benchmark rows, written to OUT as they come. With no network:
# make gpu WHEELS=folder, where the folder holds what PYTHON lacks. See docs/scaling.md.
OUT ?= bench/results
ifdef WHEELS
GPU_PYTHON := PYTHONPATH="$(CURDIR):$(CURDIR)/kernels:$(CURDIR)/.venv-wheels" $(PYTHON) -u
gpu: wheels
else
GPU_PYTHON := $(BIN)/python -u
gpu: .venv/installed-gpu-test
endif
gpu: SHELL := bash -o pipefail
gpu:
	mkdir -p "$(OUT)"
	$(GPU_PYTHON) -c "import cupy, ewfast.gpu; ewfast.gpu.require()"
	$(GPU_PYTHON) -m pytest -v -rs -n auto tests/test_gpu_parity.py 2>&1 | tee "$(OUT)/parity.log"
	$(GPU_PYTHON) -m bench --rows=gpu --output="$(OUT)" 2>&1 | tee "$(OUT)/bench.log"

wheels:
	test -d "$(WHEELS)"
	rm -rf .venv-wheels
	find "$(WHEELS)/" -name '*.whl' -exec $(PYTHON) -m pip install --quiet --no-index --no-deps \
		--no-compile --target .venv-wheels {} +

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
