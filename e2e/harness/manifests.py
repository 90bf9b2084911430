"""Builders of manifests. Keyword arguments are fields, spelled as in YAML."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from bed.azwi import USE
from bed.images import BUSYBOX
from bed.install import API_VERSION
from bed.util import Json

BINDING = "WorkloadIdentityBinding"
POLICY = "WorkloadIdentityPolicy"
PROFILE = "AzureProfile"
TEMPLATE = "WorkloadAccessTemplate"
QUARANTINE = "WorkloadIdentityQuarantine"
GUARD = "azbind.dev/guard"


def manifest(api_version: str, kind: str, name: str, **fields: Any) -> Json:
    metadata = {"name": name, **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def load(path: Path) -> list[Json]:
    return [document for document in yaml.safe_load_all(path.read_text()) if document]


def role(name: str, scope: str, **fields: Any) -> Json:
    """An entry of a binding's `roleAssignments`."""
    return {"role": name, "scope": scope, **fields}


def grant(roles: str | Sequence[str], *scopes: str) -> Json:
    """An entry of a policy's `grants`."""
    return {"roles": [roles] if isinstance(roles, str) else list(roles), "scopes": list(scopes)}


def binding(name: str, *roles: Json, **spec: Any) -> Json:
    assignments = {"roleAssignments": list(roles)} if roles else {}
    return manifest(API_VERSION, BINDING, name, spec=assignments | spec)


def policy(name: str, *grants: Json, **spec: Any) -> Json:
    return manifest(API_VERSION, POLICY, name, spec={"grants": list(grants)} | spec)


def template(name: str, *roles: Json, **spec: Any) -> Json:
    return manifest(API_VERSION, TEMPLATE, name, spec={"roleAssignments": list(roles), **spec})


def quarantine(name: str, namespace: str, *bindings: str, **spec: Any) -> Json:
    listed = {"bindings": list(bindings)} if bindings else {}
    return manifest(API_VERSION, QUARANTINE, name, spec={"namespace": namespace} | listed | spec)


def service_account(name: str, annotations: Mapping[str, str] | None = None) -> Json:
    metadata = {"annotations": annotations} if annotations else {}
    return manifest("v1", "ServiceAccount", name, metadata=metadata)


def config_map(name: str, **data: str) -> Json:
    return manifest("v1", "ConfigMap", name, data=data)


def pod_template(
    name: str,
    *,
    account: str | None = None,
    azwi: bool = True,
    guard: bool = False,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    container: Json | None = None,
    **pod_spec: Any,
) -> Json:
    """Labelled `app: NAME` and for azwi, on the account NAME, with one container, `main`."""
    opted_in = {label: "true" for label, wanted in ((USE, azwi), (GUARD, guard)) if wanted}
    metadata = {"labels": {"app": name, **opted_in, **(labels or {})}}
    spec = {
        "serviceAccountName": account or name,
        "containers": [{"name": "main", "image": BUSYBOX, **(container or {})}],
        **pod_spec,
    }
    if annotations:
        metadata["annotations"] = dict(annotations)
    return {"metadata": metadata, "spec": spec}


def pod(name: str = "app", **template: Any) -> Json:
    """Like all the workloads below, it takes the arguments of `pod_template`."""
    return manifest("v1", "Pod", name, **pod_template(name, **template))


def deployment(
    name: str = "app", replicas: int = 1, spec: Json | None = None, **template: Any
) -> Json:
    return _workload("Deployment", name, {"replicas": replicas, **(spec or {})}, template)


def stateful_set(
    name: str = "app", replicas: int = 1, spec: Json | None = None, **template: Any
) -> Json:
    return _workload("StatefulSet", name, {"replicas": replicas, **(spec or {})}, template)


def daemon_set(name: str = "app", spec: Json | None = None, **template: Any) -> Json:
    return _workload("DaemonSet", name, spec or {}, template)


def job(name: str = "app", spec: Json | None = None, **template: Any) -> Json:
    pods = pod_template(name, **{"restartPolicy": "Never", **template})
    return manifest("batch/v1", "Job", name, spec={"template": pods, **(spec or {})})


def _workload(kind: str, name: str, spec: Json, template: Json) -> Json:
    pods = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, **template)}
    return manifest("apps/v1", kind, name, spec=pods | spec)
