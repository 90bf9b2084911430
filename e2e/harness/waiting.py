"""Assertions about what happens over time, and about refusals."""

import inspect
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from bed.https import HttpError

T = TypeVar("T")

#: Generous, because it costs time only when a test fails.
TIMEOUT = float(os.environ.get("AZBIND_TEST_TIMEOUT", "90"))


def eventually(probe: Callable[[], T | None], what: str = "", timeout: float = TIMEOUT) -> T:
    """Return the first truthy result of `probe`.

    A failed assertion, a refused call or connection, and a missing key all count as "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.03
    while True:
        try:
            if result := probe():
                return result
            last = repr(result)
        except (AssertionError, HttpError, LookupError, ConnectionError) as error:
            last = f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(
                f"not within {timeout:g} s: {what or _source(probe)}\nlast: {last}"
            )
        time.sleep(pause)
        pause = min(pause * 1.3, 0.25)


def consistently(probe: Callable[[], object], seconds: float = 2, what: str = "") -> None:
    """Assert that `probe` stays truthy: the way to show that something does not happen."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while result := probe():
        if time.monotonic() > deadline:
            return
        time.sleep(0.2)
    raise AssertionError(f"stopped holding: {what or _source(probe)}\nlast: {result!r}")


def refused(call: Callable[[], object], reason: str) -> HttpError:
    """Assert that Kubernetes, Entra or ARM refuses `call`, with `reason` in its code or message."""
    __tracebackhide__ = True
    try:
        call()
    except HttpError as error:
        if reason in error.code or reason in error.message:
            return error
        raise AssertionError(f"refused, but not with {reason!r}: {error}") from None
    raise AssertionError(f"not refused with {reason!r}: {_source(call)}")


def _source(function: Callable[[], Any]) -> str:
    try:
        return inspect.getsource(function).strip()
    except (OSError, TypeError):
        return repr(function)
