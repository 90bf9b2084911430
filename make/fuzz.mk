FUZZ_SECONDS ?= 60
HISTORIES ?= 20000
FUZZ_DIR = .cache/fuzz

.PHONY: fuzz histories

fuzz: ## Fuzz the parsers with libFuzzer, which needs a C++ compiler (FUZZ_SECONDS=60)
	mkdir -p $(FUZZ_DIR)/corpus
	awk '{ printf "%s", $$0 > ("$(FUZZ_DIR)/corpus/seed-" NR) }' crates/fuzz/seeds.txt
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/crates/fuzz/instrument.sh \
		cargo build --locked --workspace --bin azbind-fuzz --features azbind-fuzz/libfuzzer
	$${CARGO_TARGET_DIR:-target}/debug/azbind-fuzz $(FUZZ_DIR)/corpus -artifact_prefix=$(FUZZ_DIR)/ \
		-max_total_time=$(FUZZ_SECONDS) -max_len=512 -print_final_stats=1

histories: ## Run more random histories, with a new seed (HISTORIES=20000, SEED=n repeats a run)
	AZBIND_HISTORIES=$(HISTORIES) AZBIND_SEED=$(or $(SEED),$$(date +%s)) \
		cargo test --locked --workspace --test histories random \
		--config profile.dev.package.azbind-core.opt-level=2
