PYTHON ?= python3
VENV ?= .venv
PARITY_VENV ?= .venv-parity
WHEEL_PYTHON ?= python3.12
WHEEL_VENV ?= .venv-wheel
CUDA_VENV ?= .venv-cuda
BIN := $(VENV)/bin
QUICK_TESTS := $(addprefix tests/,augment data masks models/test_cpu_forms.py \
	tasks/test_detection_losses.py tasks/test_segmentation.py train/test_step.py test_stored_formats.py)

.PHONY: demo test wheel parity benchmark gpu-check lint requirements

demo: $(VENV)/.installed
	$(BIN)/python main.py --config=configs/quickstart.py
	$(BIN)/python main.py preview --config=configs/quickstart.py --workdir=runs/quickstart

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q -n 2

# The wheel under the other supported Python, and so a newer JAX: its command, the notebooks, and
# the tests that are quick.
wheel: $(WHEEL_VENV)/.installed
	$(WHEEL_VENV)/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	$(WHEEL_VENV)/bin/python -m pip install --quiet --no-deps --force-reinstall --no-index \
		--find-links dist gbgm-jax
	$(WHEEL_VENV)/bin/python -m pytest -q -n 2 installed
	$(WHEEL_VENV)/bin/python -m pytest -q -n 2 $(QUICK_TESTS)

# PyTorch gets an environment of its own, so that nothing else can come to depend on it.
parity: $(PARITY_VENV)/.installed
	$(PARITY_VENV)/bin/python -m pytest -q parity

benchmark: $(PARITY_VENV)/.installed
	$(PARITY_VENV)/bin/python -m benchmarks "$(PHOTOS)"

# CUDA's compiler is several gigabytes, so it too gets an environment of its own.
gpu-check: $(CUDA_VENV)/.installed
	$(CUDA_VENV)/bin/python -m gpu.check $(CONFIGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps -e .
	touch $@

$(WHEEL_VENV)/.installed: requirements.txt
	$(WHEEL_PYTHON) -m venv $(WHEEL_VENV)
	$(WHEEL_VENV)/bin/python -m pip install --quiet -r requirements.txt
	touch $@

$(PARITY_VENV)/.installed: requirements.txt parity/requirements.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(PARITY_VENV)
	$(PARITY_VENV)/bin/python -m pip install --quiet $(addprefix -r ,$^)
	touch $@

$(CUDA_VENV)/.installed: requirements.txt
	$(PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_VENV)/bin/python -m pip install --quiet -r requirements.txt "jax[cuda13]"
	touch $@

# Needs uv. The pins hold for every supported Python and platform.
requirements:
	uv pip compile pyproject.toml --extra all --extra dev --extra notebooks \
		--universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make requirements" --quiet -o requirements.txt
