PYTHON ?= python3
BIN := .venv/bin
CLOUDS := build/clouds
LOWEST := build/lowest
export PATH := $(PATH):/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin
export PYTHON
# pip compiles nothing: Python does, once, and only what is used.
INSTALL := install -q --disable-pip-version-check --no-compile
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest -q -n 3 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-slow test-thorough test-clouds test-faults test-lowest lint bench bench-nova
.PHONY: demo-servers test-servers

demo: .venv/installed
	@$(BIN)/conductor demo

test:
	@$(MAKE) -j 2 --no-print-directory test-servers lint .venv/installed-libvirt
	$(PYTEST) -m 'not slow' $(ARGS)

# What would take `make test` past ten minutes on two cores.
test-slow: .venv/installed-libvirt | test-servers
	$(PYTEST) -m slow $(ARGS)

# Both of those, with four times the cases in each property test.
test-thorough: .venv/installed-libvirt | test-servers
	THOROUGH=1 $(PYTEST) $(ARGS)

test-clouds: $(CLOUDS)/installed | test-servers
	$(CLOUDS)/bin/pytest -q tests/clouds $(ARGS)

test-faults: .venv/installed-dev | test-servers
	$(BIN)/python -m tests.faults $(ARGS)

# The tests that lean most on libraries, with the oldest of each that pyproject.toml allows.
test-lowest: $(LOWEST)/installed | test-servers
	$(LOWEST)/bin/pytest -q tests/unit tests/compatibility tests/integration/cli \
		tests/integration/test_bus.py tests/faults/test_subscribers.py tests/faults/test_failover.py \
		$(foreach name,bodies client routes subscriber,tests/integration/access/test_$(name).py)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench | test-servers
	$(BIN)/python -m tests.benchmarks $(ARGS)

bench-nova: $(CLOUDS)/installed | test-servers
	$(CLOUDS)/bin/python -m tests.clouds.openstack.benchmark $(ARGS)

test-servers: | demo-servers
demo-servers test-servers:
	@sh deploy/install-servers.sh $(@:-servers=)

$(BIN)/pip: | demo-servers
	@echo "Creating the virtual environment .venv"
	@$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing vm-scheduler into .venv"
	@$(BIN)/pip $(INSTALL) -e .
	@touch $@

# Apart from the other tools, since it compiles against libvirt.
.venv/installed-libvirt: .venv/installed-dev | test-servers
	@pkg-config --exists libvirt && CFLAGS=-O0 $(BIN)/pip $(INSTALL) libvirt-python \
		&& touch $@ || echo "Without libvirt-python, the agent's tests are skipped" >&2

.venv/installed-bench: .venv/installed-dev
	@$(BIN)/pip $(INSTALL) -e '.[bench]'
	@touch $@

$(CLOUDS)/installed: pyproject.toml | demo-servers
	@echo "Installing Nova, Placement and vm-scheduler into $(CLOUDS)"
	@$(PYTHON) -m venv $(CLOUDS)
	@$(CLOUDS)/bin/pip $(INSTALL) -e '.[nova]' \
		nova==34.0.0 openstack-placement==16.0.0 hypothesis pytest pytest-timeout
	@touch $@

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) tests/support/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip $(INSTALL) -c $(LOWEST)/constraints.txt -e '.[plot]' \
		hypothesis psutil pytest pytest-timeout
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing vm-scheduler and its development tools into .venv"
	@$(BIN)/pip $(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed
