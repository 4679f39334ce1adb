# Each target does its own set-up, in .venv, with the tested versions from constraints.txt.
# Some tests need ONNX Runtime, which has no build for Python 3.15; hence .python-version.
TESTED := python$(shell cat .python-version)
PYTHON ?= $(if $(shell command -v $(TESTED)),$(TESTED),python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip
INSTALL := $(PIP) install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo test lint pytest constraints

demo: .venv/.runtime
	$(BIN)/srplr demo

test: lint pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: .venv/.dev
	$(BIN)/pytest -q -rfEs --numprocesses 2 --dist loadfile

# After upgrading packages in .venv and passing the tests, record the new versions.
# PyTorch pins its own CUDA libraries. httpcore2 2.19 fails on a very long HF_HUB_ETAG_TIMEOUT.
constraints:
	$(PIP) list --format freeze --exclude srplr --exclude pip --exclude uv \
		| sed -E 's/\+cpu$$//; /^(nvidia-|cuda-|triton)/d' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Needs Python 3.14 or later: make PYTHON=/path/to/python")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/.runtime
