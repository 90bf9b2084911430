"""One test's share of a bed: a namespace, and whatever else it asks for under the same name."""

import json
import secrets
import subprocess
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import yaml

from bed import install
from bed.control_plane import write_kubeconfig
from bed.handle import Bed
from bed.https import HttpError
from bed.util import Json
from bed.webhooks import AZWI_CACHE, AZWI_MODE
from harness import manifests
from harness.activity import Activity
from harness.binding import Binding, Resource
from harness.manifests import BINDING, POLICY, PROFILE, grant, role
from harness.pods import PodRecorder, client_ids, is_ready
from harness.waiting import eventually

DNS_ROLE = "DNS Zone Contributor"
Completed = subprocess.CompletedProcess[str]


class Tenant:
    def __init__(
        self, bed: Bed, name: str | None = None, labels: dict[str, str] | None = None
    ) -> None:
        self.bed = bed
        #: Of its namespace, resource group, policy and profile.
        self.name = name or f"t{secrets.token_hex(3)}"
        self.kube = bed.kube.within(self.name)
        self.azure = bed.azure
        #: ARM as the subscription's Owner.
        self.arm = bed.azure.owner
        #: Runs when the test ends, before anything is deleted.
        self.cleanup = ExitStack()
        self._cluster_objects: set[tuple[str, str]] = set()
        metadata = {"labels": labels or {}}
        self.kube.apply(manifests.manifest("v1", "Namespace", self.name, metadata=metadata))
        eventually(lambda: self.kube.find("ServiceAccount", "default"))

    @cached_property
    def group(self) -> str:
        """The scope of its own resource group, which is made on first use."""
        return self.arm.create_group(self.name)

    @cached_property
    def zone(self) -> str:
        """The scope of the public zone `NAME.example.com` in its group, made on first use."""
        return self.new_zone(f"{self.name}.example.com")

    def new_zone(self, name: str, *, private: bool = False) -> str:
        return self.arm.create_zone(self.group.rpartition("/")[2], name, private=private)

    def identity_group(self, suffix: str = "ids") -> str:
        """Make a further group in which the operator may manage identities; return its name."""
        name = f"{self.name}-{suffix}"
        operator = self.bed.operator.identity["properties"]["principalId"]
        self.arm.assign(operator, "Managed Identity Contributor", self.arm.create_group(name))
        return name

    def apply(self, *objects: Json, manager: str = "test", force: bool = True) -> None:
        """Server-side apply into the namespace. Cluster-scoped objects go when the test ends."""
        for manifest in objects:
            applied = self.kube.apply(manifest, manager=manager, force=force)
            if "namespace" not in applied["metadata"]:
                self.delete_at_end(applied["kind"], applied["metadata"]["name"])

    def delete_at_end(self, kind: str, name: str) -> None:
        """For a cluster-scoped object that something else applies."""
        self._cluster_objects.add((kind, name))

    def allow(self, *grants: Json, **spec: Any) -> Resource:
        """Set its policy. By default: DNS Zone Contributor and Reader within its group."""
        grants = grants or (grant([DNS_ROLE, "Reader"], f"resourceGroups/{self.name}"),)
        reach = {"namespaces": {"names": [self.name]}, "profiles": ["default", self.name]}
        self.apply(manifests.policy(self.name, *grants, **reach | spec))
        return Resource(self.bed, POLICY, self.name)

    def profile(self, name: str | None = None, **spec: Any) -> Resource:
        """Set a profile of its own: the bed's `default` with these fields changed."""
        self.apply(install.profile(self.bed, name or self.name, **spec))
        return Resource(self.bed, PROFILE, name or self.name)

    def binding(self, name: str = "app") -> Binding:
        """A handle on a binding, which need not exist yet."""
        return Binding(self.bed, name, self.name)

    def declare(self, name: str = "app", *roles: Json, **spec: Any) -> Binding:
        """Apply a binding and do nothing more. By default it asks for DNS rights on `zone`."""
        if not roles and "roleAssignments" not in spec:
            roles = (role(DNS_ROLE, self.zone),)
        self.apply(manifests.binding(name, *roles, **spec))
        return self.binding(name)

    def bind(self, name: str = "app", *roles: Json, **spec: Any) -> Binding:
        """`allow` unless it has a policy, `declare`, and wait until the binding is ready."""
        __tracebackhide__ = True
        if (POLICY, self.name) not in self._cluster_objects:
            self.allow()
        binding = self.declare(name, *roles, **spec)
        binding.wait()
        return binding

    def annotations(self, account: str = "app") -> dict[str, str]:
        return dict(self.kube.get("ServiceAccount", account)["metadata"].get("annotations", {}))

    def pods(self, app: str | None = None) -> list[Json]:
        """The pods that are not being deleted, of all workloads or of one."""
        found = self.kube.list("Pod", labels=app and f"app={app}")
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def wait_for_pods(
        self, app: str = "app", count: int = 1, client_id: str | None = None
    ) -> list[Json]:
        """Wait for exactly `count` pods, all ready, and with `client_id` in every container."""
        __tracebackhide__ = True

        def settled() -> list[Json]:
            pods = self.pods(app)
            found = [(is_ready(pod), set(client_ids(pod).values())) for pod in pods]
            good = all(ready and (not client_id or ids == {client_id}) for ready, ids in found)
            if len(pods) != count or not good:
                raise AssertionError(f"readiness and client ids are {found}")
            return pods

        return eventually(settled, f"{count} ready pods of {app} with id {client_id or 'any'}")

    def record_pods(self) -> PodRecorder:
        recorder = PodRecorder(self.kube)
        self.cleanup.callback(recorder.close)
        return recorder

    def activity(self) -> Activity:
        """What the operator does from now on that names this tenant."""
        return Activity(self.bed, self.name)

    def activity_from_rest(self) -> Activity:
        """The same, from when it has stopped writing: for tests that expect no further write."""
        return Activity.from_rest(self.bed, self.name)

    def fault(self, fault: str, **rule: Any) -> ExitStack:
        """Make the operator's ARM calls that name this tenant fail; see docs/simulator.md.

        It lasts until the result is closed, its `with` block ends, or the test does.
        """
        only_mine = {"path": self.name, "clientId": self.bed.operator.client_id}
        in_force = self.cleanup.enter_context(ExitStack())
        in_force.enter_context(self.azure.fault(fault=fault, **only_mine | rule))
        return in_force

    def azwi(self, mode: Literal["v1.6", "v1.5", "down", "absent"]) -> None:
        """Change how the azwi stand-in treats this namespace."""
        self.kube.annotate("Namespace", self.name, {AZWI_MODE: mode})

    def freeze_azwi_cache(self) -> None:
        """Until thawed, azwi sees the accounts that exist now as they are now."""
        accounts = [account["metadata"] for account in self.kube.list("ServiceAccount")]
        cache = {account["name"]: account.get("annotations", {}) for account in accounts}
        self.kube.annotate("Namespace", self.name, {AZWI_CACHE: json.dumps(cache)})

    def thaw_azwi_cache(self) -> None:
        self.kube.annotate("Namespace", self.name, {AZWI_CACHE: None})

    def kubectl(self, *args: str | Path, **how: Any) -> Completed:
        """Like `helm` and `azbind`: `Bed.run` with this namespace as the current one."""
        return self.run("kubectl", *args, **how)

    def helm(self, *args: str | Path, **how: Any) -> Completed:
        return self.run("helm", *args, **how)

    def azbind(self, *args: str | Path, **how: Any) -> Completed:
        return self.run("azbind", *args, **how)

    def run(self, *argv: str | Path, **how: Any) -> Completed:
        env = {"KUBECONFIG": str(self.kubeconfig), **how.pop("env", {})}
        return self.bed.run(*argv, env=env, **how)

    @cached_property
    def kubeconfig(self) -> Path:
        path = self.bed.state / f"{self.name}.kubeconfig"
        return write_kubeconfig(self.bed, path, self.bed.config.admin_token, self.name)

    def kubeconfig_of(self, account: str) -> Path:
        """For running commands with no more rights than this ServiceAccount has."""
        path = self.bed.state / f"{self.name}-{account}.kubeconfig"
        return write_kubeconfig(self.bed, path, self.kube.token(account, audience=None), self.name)

    def describe(self) -> str:
        """What helps to understand a failure."""
        bindings = {b["metadata"]["name"]: b.get("status") for b in self._bindings()}
        pods = {
            pod["metadata"]["name"]: {"ready": is_ready(pod), "ids": client_ids(pod)}
            for pod in self.kube.list("Pod")
        }
        events = [
            f"{e['involvedObject']['kind']}/{e['involvedObject']['name']} "
            f"{e['reason']}: {e.get('message')}"
            for e in self.kube.list("Event")
        ]
        summary = {"bindings": bindings, "pods": pods, "events": events[-25:]}
        log = self.bed.operator.log(self.name)[-40:]
        return "\n".join([yaml.safe_dump(summary, sort_keys=False, width=200), *log])

    def close(self) -> None:
        """Delete what it made in the cluster. Its resource groups stay, which costs nothing."""
        self.cleanup.close()
        if bindings := self._bindings():
            for binding in bindings:
                self.kube.delete(BINDING, binding["metadata"]["name"])
            # Live pods may hold a binding back.
            self.kube.delete("Namespace", self.name)
            with suppress(AssertionError):
                eventually(lambda: not self._bindings(), timeout=5 if self.bed.operator.pid else 0)
            for binding in self._bindings():
                self._force_out(BINDING, binding["metadata"]["name"])
        for kind, name in self._cluster_objects:
            self._force_out(kind, name)
        self.kube.delete("Namespace", self.name)

    def _bindings(self) -> list[Json]:
        installed = self.kube.find("CustomResourceDefinition", f"{BINDING.lower()}s.azbind.dev")
        return self.kube.list(BINDING) if installed else []

    def _force_out(self, kind: str, name: str) -> None:
        self.kube.delete(kind, name)
        with suppress(HttpError):
            self.kube.patch(kind, name, {"metadata": {"finalizers": None}})
