"""Judges the operator from outside: by the simulator's request log, the API server's audit log
and the state of both. It knows the public API, and nothing of how the operator decides.
"""

from chaos.checker.evidence import Evidence, Violation
from chaos.checker.invariants import broken_invariants
from chaos.checker.outcome import differences, facts, unfinished, writes_since
from chaos.checker.recorder import AUDIT_POLICY, Recorder

__all__ = [
    "AUDIT_POLICY",
    "Evidence",
    "Recorder",
    "Violation",
    "broken_invariants",
    "differences",
    "facts",
    "unfinished",
    "writes_since",
]
