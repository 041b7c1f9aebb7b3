PYTHON ?= python3
VENV ?= .venv
PARITY_VENV ?= .venv-parity
BIN := $(VENV)/bin

.PHONY: demo test parity benchmark lint requirements

demo: $(VENV)/.installed
	$(BIN)/python main.py --config=configs/quickstart.py
	$(BIN)/python main.py preview --config=configs/quickstart.py --workdir=runs/quickstart

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q -n 2

# PyTorch gets an environment of its own, so that nothing else can come to depend on it.
parity: $(PARITY_VENV)/.installed
	$(PARITY_VENV)/bin/python -m pytest -q parity

benchmark: $(PARITY_VENV)/.installed
	$(PARITY_VENV)/bin/python -m benchmarks "$(PHOTOS)"

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps -e .
	touch $@

$(PARITY_VENV)/.installed: requirements.txt parity/requirements.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(PARITY_VENV)
	$(PARITY_VENV)/bin/python -m pip install --quiet $(addprefix -r ,$^)
	touch $@

# Needs uv. The pins hold for every supported Python and platform.
requirements:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make requirements" --quiet -o requirements.txt
