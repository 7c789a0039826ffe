# Every target makes .venv first. To choose the interpreter: make test PYTHON=python3.13
PYTHON ?= python3
BIN := .venv/bin
# The pins were resolved for Python 3.11. Later ones get the newest releases.
PINS := $(shell $(PYTHON) -c "import sys; print('-c requirements.txt' * (sys.version_info < (3, 12)))")

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/python -m cascade_jax.train --config=configs/demo.py
	$(BIN)/python -m cascade_jax.simulate --output=runs/demo/today.csv --seed=1 --last=36h
	$(BIN)/python -m cascade_jax.predict --workdir=runs/demo --input=runs/demo/today.csv \
		--output=runs/demo/forecast.csv --threshold=200
	$(BIN)/python -m cascade_jax.evaluate --workdir=runs/demo

test: .venv/.tests
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

.venv/.product: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PINS) -e .
	touch $@

.venv/.tests: .venv/.product
	$(BIN)/python -m pip install --quiet torch==2.13.0 torch_geometric==2.8.1
	$(BIN)/python -m pip install --quiet $(PINS) -e ".[parity,test]"
	touch $@
