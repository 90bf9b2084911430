"""A stand-in for the Jenkins operator: it deletes its pod whenever that differs from its spec."""

import threading
from contextlib import suppress

from bed.https import HttpError
from bed.util import Json
from harness import manifests
from harness.tenant import Tenant
from harness.waiting import eventually

_API_ACCESS = "kube-api-access-"
_GROUP = "stand-in.bed.test"
_KIND = "Jenkins"


class StrictOwner:
    """Makes the pod's account and keeps the pod, until the tenant's test ends."""

    def __init__(self, tenant: Tenant, pod: Json) -> None:
        #: The pod that it wants. Setting this is a change to its custom resource.
        self.pod = pod
        #: How many pods it has deleted for differing.
        self.rejected = 0
        self._kube = tenant.kube
        self._owner = _custom_resource(tenant)
        tenant.apply(manifests.service_account(pod["spec"]["serviceAccountName"]))
        self._stop = threading.Event()
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        tenant.cleanup.callback(thread.join)
        tenant.cleanup.callback(self._stop.set)

    def _run(self) -> None:
        while not self._stop.wait(0.3):
            with suppress(HttpError):
                self._reconcile(self.pod)

    def _reconcile(self, wanted: Json) -> None:
        name = wanted["metadata"]["name"]
        live = self._kube.find("Pod", name)
        if live is None:
            metadata = wanted["metadata"] | {"ownerReferences": [self._owner]}
            self._kube.create(wanted | {"metadata": metadata})
        elif (
            live["spec"].get("nodeName")
            and "deletionTimestamp" not in live["metadata"]
            and _compared(live) != _compared(wanted)
        ):
            self._kube.delete("Pod", name)
            self.rejected += 1


def _compared(pod: Json) -> list[list[Json]]:
    """Like the real one, it overlooks only the API server's own token, and no default."""
    spec = pod["spec"]
    lists = [spec.get("volumes", [])]
    lists += [c.get(key, []) for c in spec["containers"] for key in ("env", "volumeMounts")]
    return [[one for one in items if not one["name"].startswith(_API_ACCESS)] for items in lists]


def _custom_resource(tenant: Tenant) -> Json:
    """Make the pod's owner, and return a reference to it."""
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"kind": _KIND, "plural": "jenkinses"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    tenant.kube.apply(
        manifests.manifest(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"jenkinses.{_GROUP}", spec=spec
        )
    )
    path = f"/apis/{_GROUP}/v1/namespaces/{tenant.name}/jenkinses"
    wanted = manifests.manifest(f"{_GROUP}/v1", _KIND, "jenkins")
    owner = eventually(lambda: tenant.kube.request("POST", path, wanted))
    reference = {"apiVersion": wanted["apiVersion"], "kind": _KIND, "name": "jenkins"}
    return reference | {"uid": owner["metadata"]["uid"], "controller": True}
