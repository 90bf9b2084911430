.PHONY: test-install lint-crates

# The CLI alone needs other features of its dependencies than the workspace does, so this
# builds many of them again. That takes minutes, which keeps it out of `make test`.
test-install: build venv ## Install the CLI from its packages and from git, and run it
	$(PYTEST) e2e/tests/cargo_install.py $(ARGS)

lint: lint-crates

lint-crates:
	cargo package --quiet --locked --workspace --no-verify --allow-dirty --exclude azbind-sim --exclude azbind-fuzz
