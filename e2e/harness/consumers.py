"""The kinds of `publishTo`. Their definitions are stand-ins, which any test may install."""

from typing import Any

from bed.kube import Kube, schemaless_crd
from bed.util import Json
from harness import manifests
from harness.waiting import eventually

CLASS = "SecretProviderClass"
TRIGGER = "TriggerAuthentication"
API_VERSIONS = {CLASS: "secrets-store.csi.x-k8s.io/v1", TRIGGER: "keda.sh/v1alpha1"}


def install(kube: Kube) -> None:
    def is_served(kind: str) -> bool:
        return kube.list(kind) is not None

    for kind, api_version in API_VERSIONS.items():
        kube.apply(schemaless_crd(api_version, kind))
    eventually(lambda: all(map(is_served, API_VERSIONS)))


def provider_class(name: str = "vault", **parameters: Any) -> Json:
    spec = {"provider": "azure", "parameters": {"keyvaultName": "kv", **parameters}}
    return manifests.manifest(API_VERSIONS[CLASS], CLASS, name, spec=spec)


def trigger(name: str = "queue") -> Json:
    spec = {"podIdentity": {"provider": "azure-workload"}}
    return manifests.manifest(API_VERSIONS[TRIGGER], TRIGGER, name, spec=spec)


def mounting(name: str = "vault") -> Json:
    """Arguments for a workload that uses the class, and nothing else of its identity."""
    csi = {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": name}}
    return {
        "azwi": False,
        "volumes": [{"name": "secrets", "csi": csi}],
        "container": {"volumeMounts": [{"name": "secrets", "mountPath": "/secrets"}]},
    }
