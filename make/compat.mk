# Programs written against release 0.1.0. compat/README.md says what they check.
COMPAT = --manifest-path compat/Cargo.toml
COMPAT_BUILD = $(COMPAT) --workspace --target-dir $(or $(CARGO_TARGET_DIR),target)
COMPAT_HISTORIES ?= 200

.PHONY: test-compat compat-lock lint-compat format-compat

lint: lint-compat
format: format-compat

test-compat: lint-compat ## Check that programs written against 0.1.0 still compile and pass
	AZBIND_SEED=1 AZBIND_HISTORIES=$(COMPAT_HISTORIES) \
		cargo test $(COMPAT_BUILD) --test golden --test properties --test histories

# This is also what compiles compat/items.
lint-compat: compat-lock
	cargo fmt $(COMPAT) --all --check
	cargo clippy $(COMPAT_BUILD) --all-targets -- -D warnings

format-compat: compat-lock
	cargo fmt $(COMPAT) --all

# Cargo keeps the versions in the copy, and drops the crates that it does not need.
compat-lock:
	cp Cargo.lock compat/Cargo.lock
