export PATH := $(CURDIR)/.venv/bin:$(PATH)
PYTHON ?= python3

.PHONY: setup demo test test-cluster lint ui

setup: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --requirement requirements.lock
	.venv/bin/pip install --quiet --no-deps --editable .
	touch $@

demo: setup
	.venv/bin/dvc repro
	@echo && sed 's/balldistill ui/make ui/' outputs/summary.txt

ui: setup
	.venv/bin/balldistill ui

test: setup
	.venv/bin/pytest

test-cluster: setup
	.venv/bin/pytest tests/cluster/test_*.py

lint: setup
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
