.PHONY: chaos soak planted

CHAOS = PYTHONPATH=e2e $(VENV)/bin/python -u -m chaos
MINUTES ?= 10

chaos: build venv ## Crash the operator and fail Azure at every point (ARGS="--only REGEX")
	$(CHAOS) sweep $(ARGS)

soak: build venv ## Run random histories against the real bed for MINUTES (ARGS="--seed N")
	$(CHAOS) soak --minutes $(MINUTES) $(ARGS)

# Several of the bugs show as a wait that runs out.
planted: build venv ## Show that the checker catches bugs planted in a copy of the source
	$(CHAOS) --patience 30 planted $(ARGS)
