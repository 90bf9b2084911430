.PHONY: bench bench-report

BENCH = PYTHONPATH=e2e $(VENV)/bin/python -u -m bench

bench: build release venv ## Measure the release operator beside OpenTofu (ARGS="single scale" picks some)
	@$(BENCH) $(ARGS)

bench-report: venv ## Print the last results again, and redraw docs/performance.svg
	@$(BENCH) --report --plot docs/performance.svg $(ARGS)
