# `make help` lists the targets. Further ones live in make/*.mk.

PYTHON ?= python3
VENV ?= .cache/venv
AZ_VENV ?= .cache/az
NODE ?= stand-in
# The tests mostly wait, so more of them than there are processors can run at once.
JOBS ?= 6

# Random tests differ from commit to commit. The tree's hash makes them repeat after a rebase or a
# merge that changes no file.
ifndef AZBIND_SEED
AZBIND_SEED := $(shell printf %u "0x$$({ git rev-parse 'HEAD^{tree}' 2>/dev/null || echo 1; } | cut -c -8)")
endif
export AZBIND_SEED
export AZBIND_AZ_VENV = $(AZ_VENV)

BED = PYTHONPATH=e2e $(PYTHON) -m bed
PYTEST = $(VENV)/bin/pytest

.PHONY: help build crds venv fetch up reload down demo lint format
.PHONY: test test-quick test-unit test-e2e test-node test-oldest

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | expand -t 14

build: ## Build the operator, the CLI and the simulator
	cargo build --locked --workspace --bins

crds: ## Regenerate crds/, and the manifests made from it
	cargo run --locked --bin crdgen -- crds
	$(MAKE) manifests

venv: $(VENV)/installed ## Install the Python packages that the tests need

# The Graph SDK has tens of thousands of modules, of which the tests import a few.
$(VENV)/installed: e2e/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	$(VENV)/bin/python -m compileall -qq -x /msgraph/ $(VENV)/lib
	touch $@

# Each run of az imports a small part of it, so compiling all of it would only cost time.
$(AZ_VENV)/installed: e2e/requirements-az.txt
	$(PYTHON) -m venv $(AZ_VENV)
	$(AZ_VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	touch $@

fetch: venv $(AZ_VENV)/installed ## Download the programs that the tests run
	PYTHONPATH=e2e $(PYTHON) -m bed.tools

up: build ## Start the test bed in .bed/ (NODE=real for real pods, CLOCK=20 for a faster Azure)
	@$(BED) up --node $(NODE) $(if $(CLOCK),--clock-speed $(CLOCK)) $(BED_FLAGS)

reload: build ## Give the running bed the current operator, CLI, CRDs and chart
	@$(BED) reload

down: ## Stop the test bed
	@$(BED) down

demo: build ## Take one binding to a DNS record, against a simulated Azure
	@PYTHONPATH=e2e $(PYTHON) -m demo

test: test-unit test-e2e ## Run the unit and end-to-end tests

test-quick: ## Run only the unit and snapshot tests, which take seconds
	cargo test --locked --workspace --lib

test-unit: ## Run the Rust tests
	@echo "Random tests use AZBIND_SEED=$(AZBIND_SEED)"
	cargo test --locked --workspace

test-e2e: build fetch ## Run the end-to-end tests (ARGS="-k name" picks some)
	$(PYTEST) -n $(JOBS) -m 'not node' $(ARGS)

test-node: build venv ## Run the tests that need real pods, as root
	$(PYTEST) -n 2 -m node $(ARGS)

test-oldest: build venv ## Run the guard, confinement, restart and one-pass tests on Kubernetes 1.30 and Helm 3
	AZBIND_VERSIONS=oldest AZBIND_BED= AZBIND_BIN_DIR= $(PYTEST) -n $(JOBS) -m 'not node' $(ARGS) \
		$(wildcard $(patsubst %,e2e/tests/test_%*.py,guard chart_confinement restart one_pass))

lint: venv ## Run rustfmt, clippy, cargo-deny, shellcheck, ruff and mypy
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

format: venv ## Format Rust and Python
	cargo fmt --all
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

include $(wildcard make/*.mk)
