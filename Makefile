# `make help` lists the targets. Further ones live in make/*.mk.

PYTHON ?= python3
VENV ?= .cache/venv
NODE ?= stand-in
# The tests mostly wait, so more of them than there are processors can run at once.
JOBS ?= 6

BED = PYTHONPATH=e2e $(PYTHON) -m bed
PYTEST = $(VENV)/bin/pytest

.PHONY: help build crds venv up reload down demo test test-unit test-e2e test-node lint format

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | expand -t 12

build: ## Build the operator, the CLI and the simulator
	cargo build --locked --workspace --bins

crds: ## Regenerate crds/, and the manifests made from it
	cargo run --locked --bin crdgen -- crds
	$(MAKE) manifests

venv: $(VENV)/installed ## Install the Python packages that the tests need

$(VENV)/installed: e2e/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

up: build ## Start the test bed in .bed/ (NODE=real for real pods, CLOCK=20 for a faster Azure)
	@$(BED) up --node $(NODE) $(if $(CLOCK),--clock-speed $(CLOCK)) $(BED_FLAGS)

reload: build ## Give the running bed the current operator, CLI, CRDs and chart
	@$(BED) reload

down: ## Stop the test bed
	@$(BED) down

demo: build ## Take one binding to a DNS record, against a simulated Azure
	@PYTHONPATH=e2e $(PYTHON) -m demo

test: test-unit test-e2e ## Run the unit and end-to-end tests

test-unit: ## Run the Rust tests
	cargo test --locked --workspace

test-e2e: build venv ## Run the end-to-end tests (ARGS="-k name" picks some)
	$(PYTEST) -n $(JOBS) -m 'not node' $(ARGS)

test-node: build venv ## Run the tests that need real pods, as root
	$(PYTEST) -n 2 -m node $(ARGS)

lint: venv ## Run rustfmt, clippy, shellcheck, ruff and mypy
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
