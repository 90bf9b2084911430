#!/bin/bash
# Copies crds/ into its chart, and renders both charts as the kustomize base. Needs helm.
set -euo pipefail
cd "$(dirname "$0")"

rm -rf charts/azbind-crds/definitions
cp -r ../crds charts/azbind-crds/definitions

render() {
  echo "# Generated from charts/$1 by \`make manifests\`. Do not edit."
  helm template "$1" "charts/$1" --namespace azbind-system | sed '/^# Source: /d'
}
render azbind-crds >kustomize/crds/generated.yaml
render azbind >kustomize/operator/generated.yaml
