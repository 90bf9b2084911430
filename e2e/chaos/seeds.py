"""The seed of the random tests."""

import os
import secrets

#: `make test` derives it from the commit, so each commit tries other cases and a rerun the same.
VARIABLE = "AZBIND_SEED"


def from_environment(default: int = 1) -> int:
    text = os.environ.get(VARIABLE, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{VARIABLE} is {text!r}: set it to a whole number, or unset it")
    return int(text) if text else default


def fresh() -> int:
    return secrets.randbelow(10**6)
