apiVersion: v2
name: azbind
description: Gives Kubernetes workloads their Azure identities. Install azbind-crds first.
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is generally available from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [azure, workload-identity, operator]
