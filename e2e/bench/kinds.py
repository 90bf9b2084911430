"""What groups, Cosmos DB roles, vault policies and app roles cost in calls. Nothing is timed."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from bed.handle import Bed
from bed.util import BedError, Json
from bench.calls import Checks, tally
from bench.rig import UNLIMITED, UNPACED, Fleet, Process, Rig, keys_in
from harness import manifests
from harness.activity import Activity
from harness.targets import Targets
from harness.tenant import Tenant

#: How many vaults, and how many accounts, the fleet shares.
PLACES = 2
#: The first match wins.
_SERVICES = {
    "/memberof": "groups",
    "/approleassignments": "appRoles",
    "/v1.0/": "otherGraph",
    "/microsoft.documentdb/": "accounts",
    "/microsoft.keyvault/": "vaults",
    "/": "otherArm",
}


def kinds(rig: Rig) -> Json:
    """Bindings with only ARM roles, and with only the other kinds, each on a bed of its own."""
    # Both mostly wait for the next drift check.
    with ThreadPoolExecutor() as pool:
        roles, others = pool.submit(_only_roles, rig), pool.submit(_other_kinds, rig)
        return {"roles": roles.result(), "others": others.result()}


def _only_roles(rig: Rig) -> Json:
    first, second, *rest = keys = keys_in("fleet", rig.sizes.fleet)
    with rig.fleet() as fleet:
        fleet.prepare(keys, UNLIMITED)
        fleet.start_operator(**UNPACED)
        # The first one also looks up the roles' names.
        fleet.time_one(first)
        Process(fleet.bed).await_rest()
        activity = Activity(fleet.bed)
        fleet.time_one(second)
        Process(fleet.bed).await_rest()
        new = tally(activity.arm_calls())
        fleet.apply(rest)
        fleet.await_ready(rest)
        check = _check(fleet, len(keys), rig.sizes.resync)
        return {"new": new, "check": check, "graphTokens": _graph_tokens(fleet.bed)}


def _other_kinds(rig: Rig) -> Json:
    with rig.fleet() as fleet:
        bed = fleet.bed
        bed.azure.configure(operationSeconds=0)
        # A tenant waits for its namespace's default account, which nothing here makes.
        teams = [f"team-{number}" for number in range(PLACES)]
        for team in teams:
            bed.kube.apply(manifests.manifest("v1", "Namespace", team))
            bed.kube.within(team).apply(manifests.service_account("default"))
        fleet.start_operator(**UNPACED)
        keys = []
        for tenant in (Tenant(bed, team) for team in teams):
            targets = Targets(tenant)
            tenant.allow(**targets.rules)
            for key in keys_in(tenant.name, rig.sizes.fleet // PLACES):
                tenant.declare(key.name, **targets.spec)
                keys.append(key)
        fleet.await_ready(keys)
        return {"places": PLACES, "check": _check(fleet, len(keys), rig.sizes.resync)}


def _check(fleet: Fleet, bindings: int, resync: int) -> Json:
    """The calls of one regular drift check: the second after a restart."""
    bed = fleet.bed
    Process(bed).await_rest()
    bed.operator.stop()
    fleet.set_profile(resyncInterval=f"{resync}s")
    checks = Checks(bed, bindings)
    fleet.start_operator(**UNPACED)
    checks.await_round(1)
    Process(bed).await_rest()
    activity = Activity(bed)
    checks.await_round(2)
    Process(bed).await_rest()
    calls = activity.arm_calls()
    if activity.drift_checks() != bindings:
        raise BedError(f"drift checks {resync} s apart ran into each other")
    return {"bindings": bindings, **tally(calls), "by": _by_service(calls)}


def _by_service(calls: Sequence[Json]) -> dict[str, int]:
    counts = Counter(dict.fromkeys(_SERVICES.values(), 0))
    for call in calls:
        counts[next(name for part, name in _SERVICES.items() if part in call["path"].lower())] += 1
    return counts


def _graph_tokens(bed: Bed) -> int:
    tokens = bed.azure.control("GET", "tokens")
    return sum(t["clientId"] == bed.operator.client_id and "graph" in t["scope"] for t in tokens)
