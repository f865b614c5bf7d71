PYTHON ?= python3
# Options for installing torch alone, such as --index-url with PyTorch's CPU index, which saves several GB on Linux.
TORCH_OPTIONS ?=
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: run test lint checkpoint reader results pin

run: .venv/.installed
	$(BIN)/python train.py experiment=quick out=checkpoints/quick
	$(BIN)/python evaluate.py experiment=quick checkpoint=checkpoints/quick out=outputs/quick
	$(BIN)/python examples/recall.py checkpoints/quick

test: .venv/.installed-dev lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

checkpoint: .venv/.installed
	$(BIN)/python train.py experiment=shipped out=checkpoints/default
	$(BIN)/python train.py experiment=multilingual out=checkpoints/multilingual

reader: .venv/.installed
	$(BIN)/python train.py experiment=reader out=checkpoints/reader

results: .venv/.installed
	$(BIN)/python train.py experiment=learned out=checkpoints/learned
	$(BIN)/python evaluate.py experiment=results out=docs/results

# After upgrading what is installed.
pin:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) torch $(TORCH_OPTIONS)
	$(PIP) -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) -e '.[dev]'
	touch $@
