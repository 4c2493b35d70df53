PYTHON ?= python3
BIN := .venv/bin
export PATH := $(PATH):/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin
export PYTHON

.PHONY: demo test lint bench demo-servers test-servers

demo: .venv/installed
	@$(BIN)/conductor demo

test: lint | test-servers
	$(BIN)/pytest -q -n 3 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev | test-servers
	$(BIN)/python -m tests.benchmarks $(ARGS)

demo-servers test-servers:
	@sh deploy/install-servers.sh $(@:-servers=)

$(BIN)/pip: | demo-servers
	@echo "Creating the virtual environment .venv"
	@$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing vm-scheduler into .venv"
	@$(BIN)/pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing vm-scheduler and its development tools into .venv"
	@$(BIN)/pip install -q --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/installed
