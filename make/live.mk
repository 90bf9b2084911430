.PHONY: test-live

# Without these the conformance tests would pass against the simulator, and prove nothing.
LIVE_SETTINGS = $(addprefix AZBIND_LIVE_,TENANT_ID SUBSCRIPTION_ID CLIENT_ID CLIENT_SECRET)

test-live: ## Run the simulator's conformance tests against a real subscription
	$(foreach name,$(LIVE_SETTINGS),$(if $(value $(name)),,$(error set $(name); see docs/simulator.md)))
	cargo test --locked --workspace --test simulator -- --test-threads 1 conformance::
