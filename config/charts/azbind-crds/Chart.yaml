apiVersion: v2
name: azbind-crds
description: The custom resource definitions of azbind, as templates so that Helm upgrades them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
