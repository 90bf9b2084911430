"""A cell: the namespace, profile, policy and subscription of one test case.

Every call of the operator names its cell, so cases can run side by side on one bed.
"""

import hashlib
import uuid
from dataclasses import dataclass

from bed import install
from bed.azure import IDENTITIES, LOCATION
from chaos.checker import Recorder
from chaos.checker.evidence import LEGACY, Grant
from chaos.checker.kinds import (
    APP_ROLE,
    ARM_ROLE,
    COSMOS_ROLE,
    GROUP,
    KINDS,
    VAULT_POLICY,
    binding_lists,
    policy_lists,
)
from harness import Bed, HttpError, Json, eventually, manifests
from harness.manifests import BINDING, PROFILE

READER = "Reader"
DNS = "DNS Zone Contributor"
Grants = tuple[Grant, ...]
ALLOWED: Grants = tuple(
    ARM_ROLE.grant(f"resourceGroups/{group}", role)
    for role, group in ((READER, "data"), (DNS, "logs"), (READER, "logs"), (DNS, "data"))
)
FORBIDDEN = ARM_ROLE.grant("resourceGroups/ids", READER)

#: One grant of each kind that the ledger records.
RECORDED: Grants = (
    GROUP.grant("readers"),
    APP_ROLE.grant("billing", "Invoices.Read"),
    COSMOS_ROLE.at("data", "shop", "orders", COSMOS_ROLE.READER),
    VAULT_POLICY.at("data", "shop-vault", "secrets/get"),
)
#: It shares its tag, and its entry in the vault, with one of those.
NEIGHBOUR = VAULT_POLICY.at("data", "shop-vault", "secrets/list")
#: The operator has the right to give these, so only policy stands in the way.
FORBIDDEN_RECORDED: Grants = (
    GROUP.grant("admins"),
    APP_ROLE.grant("billing", "Invoices.Write"),
    COSMOS_ROLE.at("data", "shop", "payments", COSMOS_ROLE.READER),
    VAULT_POLICY.at("data", "shop-vault", "secrets/set"),
)

#: Somebody else's identity, which policy allows. It holds Reader on `data` already.
EXISTING = "existing"
HELD_BY_LEGACY: Grants = (*ALLOWED[:2], *RECORDED)
#: A stem whose derived name somebody else's identity has taken.
TAKEN = "taken"

#: The binding under test, and a second one that shares its subscription and maybe its identity.
APP, PEER = "app", "peer"


@dataclass(frozen=True)
class Spec:
    identity: str = "first"
    grants: Grants = ALLOWED[:2]
    #: What somebody else has given the identity before the binding asks for anything.
    theirs: Grants = ()
    #: For `LEGACY`, which trusts the account and holds `HELD_BY_LEGACY` already.
    adopts: bool = False

    @property
    def stall_reason(self) -> str | None:
        if {FORBIDDEN, *FORBIDDEN_RECORDED} & set(self.grants):
            return "PolicyDenied"
        return "IdentityConflict" if self.identity == TAKEN else None


class Cell:
    def __init__(
        self, bed: Bed, recorder: Recorder, name: str, *, pods: int, allowed: Grants
    ) -> None:
        self.bed = bed
        self.name = name
        self.pods = pods
        self.allowed = allowed
        self.kube = bed.kube.within(name)
        self.subscription = str(uuid.uuid4())
        self.evidence = recorder.track(name, self.subscription)
        self.names = self.evidence.names
        #: The last spec applied. None is no binding.
        self.spec: Spec | None = None
        self.peer_spec: Spec | None = None
        self._has_workload = False
        self._has_legacy = False

    def set_up(self) -> None:
        """Creates everything but the binding and its pods, including some foreign objects."""
        self.bed.azure.control("POST", "subscriptions", {"subscriptionId": self.subscription})
        for group in ("ids", "data", "logs"):
            self.bed.azure.owner.put(self._scope(group), {"location": LOCATION})
        self._add_targets()
        self._add_foreign_objects()

        self.kube.create(manifests.manifest("v1", "Namespace", self.name))
        self.allow(self.allowed)
        place = {"subscriptionId": self.subscription, "resourceGroup": "ids"}
        pace = {"retireAfter": "1s", "resyncInterval": "40s"}
        self.kube.create(install.profile(self.bed, self.name, **place, **pace))
        if self.pods:
            # It exists before its client id does, so only the guard holds the pods back.
            self.kube.create(manifests.service_account("app", {"example.com/team": "web"}))

    def allow(self, grants: Grants) -> None:
        policy = manifests.policy(
            self.name,
            namespaces={"names": [self.name]},
            profiles=[self.name],
            existingIdentities=[self._identity_id(EXISTING)],
            adoptableIdentities=[self._identity_id(LEGACY)] if self._has_legacy else [],
        )
        policy["spec"] |= policy_lists(self.names, grants)
        self.kube.apply(policy)

    def revoke_all_but(self, grants: Grants) -> None:
        self.evidence.revokes = True
        self.kube.patch(PROFILE, self.name, {"spec": {"onPolicyViolation": "Revoke"}})
        self.allow(grants)

    def quarantine(self) -> None:
        self.kube.create(manifests.quarantine(self.name, self.name, APP))

    def lift_quarantine(self) -> None:
        self.kube.delete(manifests.QUARANTINE, self.name)

    def apply(self, spec: Spec | None) -> None:
        self.spec = spec
        if spec is None:
            self.kube.delete(BINDING, APP)
            return
        if spec.identity == LEGACY:
            self.add_legacy_identity()
        if self.pods and not self._has_workload:
            # An old pod outlasts `retireAfter`, so nothing but that pod keeps its identity.
            slow_stop = {"bed.azbind.dev/stop-after": "3"}
            self.kube.create(
                manifests.deployment("app", self.pods, guard=True, annotations=slow_stop)
            )
            self._has_workload = True
        self.kube.apply(self._binding(spec))

    def apply_peer(self, spec: Spec | None) -> None:
        if spec and spec != self.peer_spec:
            self.kube.apply(self._binding(spec, PEER))
        elif not spec and self.peer_spec:
            self.kube.delete(BINDING, PEER)
        self.peer_spec = spec

    @property
    def specs(self) -> dict[str, Spec]:
        """Of the bindings that ought to exist, by name."""
        return {name: spec for name, spec in ((APP, self.spec), (PEER, self.peer_spec)) if spec}

    def add_foreign_credential(self) -> None:
        """As somebody does who lets a pipeline sign in as the binding's identity."""
        identity = self.kube.get(BINDING, APP)["status"]["identityId"]
        self.bed.azure.owner.federate(identity, "pipeline", "https://ci.example.com", "repo:shop")

    def add_legacy_identity(self) -> None:
        """Creates it once, and lets the namespace adopt it."""
        if self._has_legacy:
            return
        self._has_legacy = True
        self.allow(self.allowed)
        azure, body = self.bed.azure, {"location": LOCATION, "tags": {"cost-centre": "42"}}
        made = azure.owner.put(self._identity_id(LEGACY), body)
        subject = f"system:serviceaccount:{self.name}:{APP}"
        eventually(lambda: azure.owner.federate(made["id"], "cluster", self.bed.issuer, subject))
        for grant in HELD_BY_LEGACY:
            self._give_to_new(grant, made["properties"]["principalId"])

    def add_foreign_grants(self, grants: Grants) -> None:
        principal = self.kube.get(BINDING, APP)["status"]["principalId"]
        for grant in grants:
            KINDS[grant.kind].give(self.bed.azure, self.names, grant, principal)

    def graph_ids(self) -> dict[str, str]:
        """By name, the ids by which a call to Graph is known to be this cell's before it comes."""
        principal = self.evidence.bindings.get(APP, {}).get("status", {}).get("principalId")
        return self.names.directory | ({"principal": principal} if principal else {})

    def is_named_in(self, path: str) -> bool:
        return any(one in path for one in (self.subscription, *self.names.directory.values()))

    def edit_if_there(self, spec: Spec) -> None:
        """Changes a binding that may be terminating, and never creates one."""
        self._patch({"spec": self._binding(spec)["spec"]})

    def lose_status(self) -> None:
        self._patch({"status": None}, sub="status")

    def recreate(self, spec: Spec) -> None:
        """As a restore does: a new UID, no status, and no clean-up of the old object."""

        def is_gone() -> bool:
            self.kube.delete(BINDING, APP)
            self._patch({"metadata": {"finalizers": None}})
            return self.kube.find(BINDING, APP) is None

        eventually(is_gone)
        self.apply(spec)

    def force_check(self, request: str) -> None:
        for name in self.specs:
            self._patch({"metadata": {"annotations": {"azbind.dev/reconcile": request}}}, name=name)

    def _patch(self, patch: Json, sub: str = "", name: str = APP) -> None:
        try:
            self.kube.patch(BINDING, name, patch, sub=sub)
        except HttpError as error:
            if error.status != 404:
                raise

    def _binding(self, spec: Spec, name: str = APP) -> Json:
        identity: Json = {"name": spec.identity}
        if spec.identity in (EXISTING, LEGACY):
            identity = {"existing": {"id": self._identity_id(spec.identity), "adopt": spec.adopts}}
        return manifests.binding(
            name,
            **binding_lists(self.names, spec.grants),
            profile=self.name,
            identity=identity,
            # An adopted identity that has been deleted cannot come back with a recreated binding.
            deletionPolicy="RetainIdentity" if spec.identity == LEGACY else "Delete",
            configMap={"name": name},
        )

    def _give_to_new(self, grant: Grant, principal: str) -> None:
        """Azure may not know the principal yet."""

        def is_given() -> bool:
            KINDS[grant.kind].give(self.bed.azure, self.names, grant, principal)
            return True

        eventually(is_given)

    def _add_targets(self) -> None:
        operator = self.bed.operator.identity["properties"]["principalId"]
        for kind in {grant.kind for grant in self.allowed}:
            grants = [one for one in (*self.allowed, *FORBIDDEN_RECORDED) if one.kind == kind]
            KINDS[kind].set_up(self.bed.azure, self.names, grants, operator)

    def _add_foreign_objects(self) -> None:
        arm = self.bed.azure.owner
        owner = f"{self.bed.config.options.cluster_name}\0{self.name}\0app\0"
        taken = f"{TAKEN}-{hashlib.sha256(owner.encode()).hexdigest()[:20]}"
        body = {"location": LOCATION, "tags": {"owner": "somebody else"}}
        arm.put(self._identity_id(taken), body)
        existing = arm.put(self._identity_id(EXISTING), body)
        arm.federate(existing["id"], "theirs", "https://issuer.example.com", "somebody-else")
        ARM_ROLE.give(self.bed.azure, self.names, ALLOWED[0], existing["properties"]["principalId"])

    def _scope(self, group: str) -> str:
        return f"/subscriptions/{self.subscription}/resourceGroups/{group}"

    def _identity_id(self, name: str) -> str:
        return f"{self._scope('ids')}/{IDENTITIES}/{name}"
