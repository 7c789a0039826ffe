# Every target makes .venv first. To choose the interpreter: make test PYTHON=/path/to/python
PYTHON ?= python3.15
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint requirements.txt

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/python -m cascade_jax.train --config=configs/demo.py
	$(BIN)/python -m cascade_jax.simulate --output=runs/demo/today.csv --seed=1 --last=36h --overwrite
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
	$(INSTALL) --editable .
	touch $@

.venv/.tests: .venv/.product
	$(INSTALL) --editable ".[parity,test]"
	touch $@
