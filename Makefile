PYTHON ?= python3
BIN := .venv/bin
CONDA ?= micromamba

.PHONY: demo test test-bounds test-spark test-partners home-assistant lint bench

demo: .venv/installed
	$(BIN)/beliefstream demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist loadgroup

# Without optimisation, since these kernels run for less time than it would take.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=0 NUMBA_CACHE_DIR=.venv/bounds-cache $(BIN)/pytest -q tests/contract

test-spark: .venv-spark/installed
	.venv-spark/bin/pytest -q tests/integrations/spark

test-partners: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup tests/partners

# For test-partners, which skips its checks without it.
home-assistant: .venv-home-assistant/installed

lint: .venv/installed-dev stream/dashboard/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm --prefix stream/dashboard run lint

bench: .venv/installed-dev .venv/installed-bench
	$(BIN)/python -m benchmarks

stream/dashboard/node_modules: stream/dashboard/package.json
	cd stream/dashboard && npm install --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@ .venv/installed

# Spark brings Arrow, which the other tests must not come to rely on.
.venv-spark/installed: pyproject.toml
	$(PYTHON) -m venv .venv-spark
	.venv-spark/bin/python -m pip install -q -e '.[dev,spark]'
	touch $@

# Home Assistant needs a newer Python than most systems have.
.venv-home-assistant/installed:
	$(CONDA) create -q -y -p "$(CURDIR)/$(@D)" -c conda-forge python=3.14 pip
	$(@D)/bin/python -m pip install -q 'homeassistant==2026.12.*' paho-mqtt==2.1.0
	$(@D)/bin/python -m pip install -q aiohasupervisor \
		-c $(@D)/lib/python3.14/site-packages/homeassistant/package_constraints.txt
	touch $@
