"""The test bed: a real Kubernetes control plane, the Azure simulator and the operator.

`launch.up` starts one in a folder, and `Bed` is a handle on a running one that any process can
open. It needs only the standard library and the `openssl` command. See docs/testing.md.
"""
