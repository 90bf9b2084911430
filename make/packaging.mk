VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE ?= localhost/azbind:$(VERSION)
RELEASE_TARGET_DIR ?= target
RELEASE_BINS ?= azbind-operator
# Only Mozilla's roots: the machine's own bundle may hold private ones.
CA_ROOTS ?= /usr/share/ca-certificates/mozilla

HOST = $(shell rustc --print host-tuple)
# The least memory, at the price of speed. Some Arm kernels have pages of 64 KiB.
JEMALLOC = JEMALLOC_SYS_WITH_MALLOC_CONF=narenas:1,tcache:false,dirty_decay_ms:0 \
	$(if $(filter aarch64-%,$(HOST)),JEMALLOC_SYS_WITH_LG_PAGE=16)
# A store of its own, and a driver that needs no mounts.
BUILDAH = buildah --root $(CURDIR)/.cache/buildah --runroot $(CURDIR)/.cache/buildah-run --storage-driver vfs

.PHONY: release image manifests

# --target keeps the flag away from procedural macros, which cannot be static.
release: ## Build the static, optimised operator as dist/azbind-operator
	$(JEMALLOC) RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target $(HOST) \
		--features azbind-operator/jemalloc --target-dir $(RELEASE_TARGET_DIR) $(RELEASE_BINS:%=--bin %)
	mkdir -p dist
	install $(RELEASE_BINS:%=$(RELEASE_TARGET_DIR)/$(HOST)/release/%) dist/

image: release ## Build the image as dist/azbind-image.tar (IMAGE=registry/name:tag names it)
	awk 1 $(CA_ROOTS)/*.crt >dist/ca-certificates.crt
	$(BUILDAH) build --quiet --isolation chroot --label org.opencontainers.image.version=$(VERSION) \
		$(IMAGE_FLAGS) --tag $(IMAGE) .
	rm -f dist/azbind-image.tar
	$(BUILDAH) push --quiet $(IMAGE) docker-archive:dist/azbind-image.tar:$(IMAGE)
	$(BUILDAH) rmi $(IMAGE) >/dev/null

manifests: ## Regenerate the CRD chart and config/kustomize
	PATH="$$(PYTHONPATH=e2e $(PYTHON) -c 'import bed.tools; print(bed.tools.locate())'):$$PATH" \
		config/generate.sh

test-node: image
