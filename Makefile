PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
FLOORS_PYTHON ?= python3.11
TRAINERS_PYTHON ?= python3.11
LEROBOT_PYTHON ?= .venv-lerobot/bin/python

.PHONY: demo test test-slow lint floors trainers cluster bench

demo: .venv/.runtime
	$(BIN)/robomill demo demo

test: .venv/.dev
	$(BIN)/python -m pytest -n 2 -m 'not slow'

test-slow: .venv/.dev
	$(BIN)/python -m pytest -n 2 -m slow

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

floors: .venv-floors/.installed
	rm -rf .venv-floors/demo
	.venv-floors/bin/robomill demo .venv-floors/demo
	.venv-floors/bin/python -m pytest -n 2 -m 'not slow' tests/sources tests/hub tests/remote

trainers: .venv/.dev .venv-trainers/.installed
	ROBOMILL_TRAINERS_PYTHON=$(CURDIR)/.venv-trainers/bin/python \
		$(BIN)/python -m pytest -n 2 tests/export/test_released_libraries.py

cluster: .venv/.cluster

bench: .venv/.dev $(LEROBOT_PYTHON)
	$(BIN)/python -m compileall -q pipeline assets
	$(BIN)/python -m benchmarks --lerobot $(LEROBOT_PYTHON) $(BENCH_FLAGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "robomill needs Python 3.11 or newer: set PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.cluster: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@ .venv/.runtime

# The oldest releases have no wheels for newer Pythons.
.venv-floors/.installed: pyproject.toml scripts/floors
	$(FLOORS_PYTHON) -m venv --clear .venv-floors
	.venv-floors/bin/python scripts/floors > .venv-floors/floors.txt
	.venv-floors/bin/python -m pip install --quiet --constraint .venv-floors/floors.txt \
		--editable '.[dev,cluster]'
	touch $@

# TensorFlow 2.15 has no wheels for newer Pythons. Only torch brings its own dependencies.
.venv-trainers/.installed: tests/export/released.txt
	$(TRAINERS_PYTHON) -m venv --clear .venv-trainers
	.venv-trainers/bin/python -m pip install --quiet --no-compile --constraint $< torch
	.venv-trainers/bin/python -m pip install --quiet --no-compile --no-deps --requirement $<
	touch $@

# LeRobot needs Python 3.12, and FFmpeg's shared libraries for its decoder.
.venv-lerobot/bin/python:
	python3.12 -m venv .venv-lerobot
	$@ -m pip install --quiet 'lerobot[dataset]==0.6.1' h5py
