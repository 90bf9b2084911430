apiVersion: v1
kind: Namespace
metadata:
  name: azbind-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
