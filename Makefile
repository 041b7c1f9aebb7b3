PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
PARITY_VENV ?= .venv-parity
OLDEST_PYTHON ?= python3.12
OLDEST_VENV ?= .venv-oldest
NEWEST_PYTHON ?= python3.15
NEWEST_VENV ?= .venv-newest
CUDA_VENV ?= .venv-cuda
BIN := $(VENV)/bin
INSTALL_WHEEL := pip install --quiet --no-deps --force-reinstall --no-index --find-links dist gbgm-jax

.PHONY: demo docs test wheel parity benchmark gpu-check lint requirements

demo: $(VENV)/.installed
	$(BIN)/python main.py --config=configs/quickstart.py
	$(BIN)/python main.py demo
	@echo "First run 'source $(BIN)/activate', which gives you the gbgm command."

# It fails on a broken link, and on a docstring that cannot be read.
docs: $(VENV)/.installed
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env docs site

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

# The wheel with every extra under the oldest supported Python, and with none under the newest.
wheel: $(OLDEST_VENV)/.installed $(NEWEST_VENV)/.installed
	$(OLDEST_VENV)/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	$(OLDEST_VENV)/bin/python -m $(INSTALL_WHEEL)
	$(OLDEST_VENV)/bin/python -m pytest -q installed
	$(NEWEST_VENV)/bin/python -m $(INSTALL_WHEEL)
	$(NEWEST_VENV)/bin/python -m pytest -q installed/test_command.py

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

$(OLDEST_VENV)/.installed: requirements.txt
	$(OLDEST_PYTHON) -m venv $(OLDEST_VENV)
	$(OLDEST_VENV)/bin/python -m pip install --quiet -r requirements.txt
	touch $@

$(NEWEST_VENV)/.installed: requirements.txt pyproject.toml
	$(NEWEST_PYTHON) -m venv $(NEWEST_VENV)
	$(NEWEST_VENV)/bin/python -m pip install --quiet --constraint requirements.txt . pytest
	touch $@

$(PARITY_VENV)/.installed: requirements.txt parity/requirements.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(PARITY_VENV)
	$(PARITY_VENV)/bin/python -m pip install --quiet $(addprefix -r ,$^)
	touch $@

$(CUDA_VENV)/.installed: requirements.txt
	$(PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_VENV)/bin/python -m pip install --quiet -r requirements.txt "jax[cuda13]"
	touch $@

# Needs uv. The pins are the latest releases, and hold for every supported Python and platform.
requirements:
	uv pip compile pyproject.toml --extra all --extra dev --extra docs --extra notebooks \
		--universal --python-version 3.12 --upgrade --no-annotate \
		--custom-compile-command "make requirements" --quiet -o requirements.txt
