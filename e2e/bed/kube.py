"""A Kubernetes client over plain HTTPS. Objects are dicts, and kinds are named as in manifests."""

import builtins
import http.client
import json
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, Self

from bed.config import TOKEN_AUDIENCE
from bed.https import HttpError, Https, with_query
from bed.util import Json, wait_for

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
    "apply": "application/apply-patch+yaml",
}


class Kube:
    """Calls act in `namespace` unless told another; `namespace="*"` lists or watches in all."""

    def __init__(self, https: Https, token: str, namespace: str = "default") -> None:
        self.https = https
        self.namespace = namespace
        self.headers = {"Authorization": f"Bearer {token}"}
        self._token = token
        self._kinds: dict[str, tuple[str, Json]] = {}

    def within(self, namespace: str) -> "Kube":
        other = Kube(self.https, self._token, namespace)
        other._kinds = self._kinds
        return other

    def as_user(self, user: str) -> "Kube":
        other = self.within(self.namespace)
        other.headers["Impersonate-User"] = user
        return other

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        **query: Any,
    ) -> Any:
        sent = {**self.headers, **(headers or {})}
        return self.https.request(method, path, body, query=query, headers=sent)

    def path(self, kind: str, name: str = "", namespace: str | None = None, sub: str = "") -> str:
        if kind not in self._kinds:
            wait_for(f"the API server to serve {kind}", lambda: kind in self._discover(), 30)
        prefix, resource = self._kinds[kind]
        namespace = namespace or self.namespace
        if resource["scope"] == "Namespaced" and namespace != "*":
            prefix += f"/namespaces/{namespace}"
        return "/".join(filter(None, (prefix, resource["resource"], name, sub)))

    def get(self, kind: str, name: str, namespace: str | None = None) -> Json:
        found: Json = self.request("GET", self.path(kind, name, namespace))
        return found

    def find(self, kind: str, name: str, namespace: str | None = None) -> Json | None:
        """Like `get`, but None if there is no such object."""
        try:
            return self.get(kind, name, namespace)
        except HttpError as error:
            if error.status != 404:
                raise
            return None

    def list(
        self,
        kind: str,
        namespace: str | None = None,
        *,
        labels: str | None = None,
        fields: str | None = None,
    ) -> builtins.list[Json]:
        path = self.path(kind, "", namespace)
        found = self.request("GET", path, labelSelector=labels, fieldSelector=fields)
        return builtins.list(found["items"])

    def create(self, manifest: Json, *, dry_run: bool = False) -> Json:
        path = self.path(manifest["kind"], "", manifest["metadata"].get("namespace"))
        created: Json = self.request("POST", path, manifest, dryRun="All" if dry_run else None)
        return created

    def apply(
        self, manifest: Json, *, manager: str = "test", force: bool = False, dry_run: bool = False
    ) -> Json:
        """Server-side apply, as Flux does it."""
        metadata = manifest["metadata"]
        applied: Json = self.request(
            "PATCH",
            self.path(manifest["kind"], metadata["name"], metadata.get("namespace")),
            manifest,
            {"Content-Type": _PATCH_TYPES["apply"]},
            fieldManager=manager,
            force=str(force).lower(),
            dryRun="All" if dry_run else None,
        )
        return applied

    def patch(
        self,
        kind: str,
        name: str,
        patch: Any,
        namespace: str | None = None,
        *,
        how: Literal["merge", "strategic", "json"] = "merge",
        sub: str = "",
        manager: str = "test-patch",
    ) -> Json:
        path = self.path(kind, name, namespace, sub)
        headers = {"Content-Type": _PATCH_TYPES[how]}
        patched: Json = self.request("PATCH", path, patch, headers, fieldManager=manager)
        return patched

    def annotate(self, kind: str, name: str, annotations: Mapping[str, str | None]) -> Json:
        """Set annotations, and remove those given as None."""
        return self.patch(kind, name, {"metadata": {"annotations": annotations}})

    def label(self, kind: str, name: str, labels: Mapping[str, str | None]) -> Json:
        return self.patch(kind, name, {"metadata": {"labels": labels}})

    def delete(self, kind: str, name: str, namespace: str | None = None, **options: Any) -> None:
        """Start deleting an object, if it exists. `options` are fields of DeleteOptions."""
        body = {"propagationPolicy": "Background", **options}
        try:
            self.request("DELETE", self.path(kind, name, namespace), body)
        except HttpError as error:
            if error.status != 404:
                raise

    def token(
        self,
        account: str,
        namespace: str | None = None,
        *,
        audience: str | None = TOKEN_AUDIENCE,
        seconds: int = 3600,
    ) -> str:
        """A ServiceAccount token: for Entra, or with `audience=None` for the API server."""
        spec = {"audiences": [audience] if audience else [], "expirationSeconds": seconds}
        path = self.path("ServiceAccount", account, namespace, "token")
        return str(self.request("POST", path, {"spec": spec})["status"]["token"])

    def logs(self, pod: str, container: str | None = None, namespace: str | None = None) -> str:
        path = self.path("Pod", pod, namespace, "log")
        return str(self.request("GET", path, container=container))

    def watch(
        self,
        kind: str,
        on_event: Callable[[str, Json], None],
        namespace: str | None = None,
        *,
        fields: str | None = None,
    ) -> "Watch":
        return Watch(self, self.path(kind, "", namespace), fields, on_event)

    def _discover(self) -> dict[str, tuple[str, Json]]:
        accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, None, {"Accept": accept})["items"]:
                version = group["versions"][0]
                parts = (root, group["metadata"].get("name"), version["version"])
                prefix = "/".join(filter(None, parts))
                for resource in version.get("resources", []):
                    self._kinds.setdefault(resource["responseKind"]["kind"], (prefix, resource))
        return self._kinds


class Watch:
    """Reports what exists as ADDED, then every change, from a thread and across reconnections."""

    def __init__(
        self, kube: Kube, path: str, fields: str | None, on_event: Callable[[str, Json], None]
    ) -> None:
        self._kube, self._path, self._fields, self._on_event = kube, path, fields, on_event
        self._closed = threading.Event()
        self._connection = kube.https.connect(timeout=None)
        self._version: str | None = self._list()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if stream := self._connection.sock:
            with suppress(OSError):
                socket.socket.shutdown(stream, socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _list(self) -> str:
        listing = self._kube.request("GET", self._path, fieldSelector=self._fields)
        for item in listing["items"]:
            self._on_event("ADDED", item)
        return str(listing["metadata"]["resourceVersion"])

    def _run(self) -> None:
        while not self._closed.is_set():
            with suppress(OSError, HttpError, http.client.HTTPException, json.JSONDecodeError):
                self._follow()
            self._connection.close()
            self._closed.wait(0.2)

    def _follow(self) -> None:
        self._version = self._version or self._list()
        query = {"watch": "true", "resourceVersion": self._version, "fieldSelector": self._fields}
        self._connection.request("GET", with_query(self._path, query), headers=self._kube.headers)
        response = self._connection.getresponse()
        if response.status != 200:
            return
        for event in map(json.loads, response):
            if event["type"] == "ERROR" or self._closed.is_set():
                self._version = None
                return
            self._version = event["object"]["metadata"]["resourceVersion"]
            self._on_event(event["type"], event["object"])


def schemaless_crd(api_version: str, kind: str) -> Json:
    """Defines another project's kind, whose real definition no package carries."""
    group, version = api_version.split("/")
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }
