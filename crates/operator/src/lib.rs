//! The azbind Kubernetes operator.
