# Every target makes .venv first. To choose the interpreter: make test PYTHON=/path/to/python
PYTHON ?= python3.15
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint requirements.txt
# Modules are then compiled at their first import. Unless that is kept, every process does it again.
unexport PYTHONDONTWRITEBYTECODE

# The encoders take half of the demo's training time. A workdir that has them resumes as it is.
QUICK := $(if $(shell grep -s '"encoders": true' runs/demo/config.json),,--config.model.encoders=false)

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/python -m cascade_jax.simulate --output=runs/demo/today.csv --seed=1 --last=36h --overwrite
	# 1. A forecast with no training.
	$(BIN)/python -m cascade_jax.predict --input=runs/demo/today.csv --horizon=24h --threshold=200 --top=5
	# 2. Learn from four weeks of history.
	$(BIN)/python -m cascade_jax.train --config=configs/demo.py $(QUICK)
	$(BIN)/python -m cascade_jax.evaluate --workdir=runs/demo
	# 3. Would alerts have worked? This chooses their cut-off.
	$(BIN)/python -m cascade_jax.backtest --workdir=runs/demo --threshold=200 --every=10min
	# 4. Today's watch-list.
	$(BIN)/python -m cascade_jax.predict --workdir=runs/demo --input=runs/demo/today.csv \
		--threshold=200 --top=5 --output=runs/demo/forecast.csv --report=runs/demo/today.html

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

.venv/.tests: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[parity,test]"
	touch .venv/.product $@
