# Linters that neither Debian nor PyPI has: from PATH, or else from conda-forge.
CONDA = $(shell command -v micromamba || command -v mamba || command -v conda)
ACTIONLINT := $(or $(shell command -v actionlint),.cache/actionlint/bin/actionlint)
CARGO_DENY := $(or $(shell command -v cargo-deny),.cache/cargo-deny/bin/cargo-deny)

.PHONY: linters lint-packaging lint-dependencies

lint: lint-packaging lint-dependencies

linters: $(ACTIONLINT) $(CARGO_DENY)

lint-packaging: $(ACTIONLINT)
	$(ACTIONLINT)
	promtool test rules config/alerts-test.yaml

# Advisories are left out: they change without a commit, and need a database from the network.
lint-dependencies: $(CARGO_DENY)
	$(CARGO_DENY) --locked check --hide-inclusion-graph licenses bans sources

.cache/actionlint/bin/actionlint .cache/cargo-deny/bin/cargo-deny:
	$(if $(CONDA),,$(error install $(@F), or micromamba to have it fetched from conda-forge))
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/.cache/$(@F) --override-channels \
		--channel conda-forge $(@F)
