"""`make demo`: one binding becomes an Azure identity that writes a DNS record, and goes again.

Every claim that it prints is checked, and it fails if one does not hold.
"""

import os
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path

from bed import launch
from bed.azure import claims
from bed.config import Options
from bed.handle import Bed
from bed.https import HttpError
from bed.util import REPO, BedError, Json, wait_for

MANIFESTS = REPO / "config/examples/demo"
NAME = "external-dns"
ZONE = "resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com"


def step(title: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m{title}\033[0m" if bold else f"\n{title}", flush=True)


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def kubectl(bed: Bed, *arguments: str) -> None:
    show(f"$ kubectl {' '.join(arguments)}")
    show(bed.run("kubectl", *arguments).stdout)


def show_refusal(attempt: str, call: Callable[[], object], expected: str) -> None:
    try:
        call()
    except HttpError as error:
        if error.code != expected:
            raise
        show(f"{attempt}: refused with {error.status} {error.code}")
    else:
        raise BedError(f"{attempt} was allowed")


def follow_conditions(bed: Bed) -> Json:
    """Print each condition as it turns true, and return the status once the binding is ready."""
    started = time.monotonic()
    shown = {"Reconciling", "Stalled"}

    def ready() -> Json | None:
        status: Json = bed.kube.get("WorkloadIdentityBinding", NAME, NAME).get("status", {})
        true = [c["type"] for c in status.get("conditions", []) if c["status"] == "True"]
        for kind in sorted(true, key=lambda kind: kind == "Ready"):
            if kind not in shown:
                shown.add(kind)
                show(f"{time.monotonic() - started:4.1f} s  {kind}")
        return status if "Ready" in true else None

    return wait_for("the binding to be ready", ready, 90)


def show_azure(bed: Bed, principal_id: str) -> int:
    """Print what Azure holds for the binding, and return how many things that is."""
    arm = bed.azure.owner
    lines = []
    for identity in arm.identities("identities"):
        lines.append(f"identity    {identity['name']}")
        for credential in arm.credentials(identity["id"]):
            lines.append(f"credential  trusts {credential['properties']['subject']}")
    for assignment in arm.assignments(principal_id):
        grant = assignment["properties"]
        role = arm.get(grant["roleDefinitionId"])["properties"]["roleName"]
        lines.append(f"role        {role} on {grant['scope'].rpartition('/')[2]}")
    show("\n".join(lines) or "Azure holds no identity, credential or role for it.")
    return len(lines)


def tour(bed: Bed) -> None:
    azure, kube = bed.azure, bed.kube.within(NAME)

    step("2. Apply a policy and this binding")
    show((MANIFESTS / "2-binding.yaml").read_text())
    print()
    kubectl(bed, "apply", "-f", os.path.relpath(MANIFESTS))

    step("3. Its conditions turn true")
    status = follow_conditions(bed)
    kubectl(bed, "get", "wib", "-n", NAME)
    show_azure(bed, status["principalId"])

    step("4. Exchange the ServiceAccount's token for an Azure token")
    annotations = kube.get("ServiceAccount", NAME)["metadata"]["annotations"]
    client_id = annotations["azure.workload.identity/client-id"]
    assertion = kube.token(NAME)
    token = azure.exchange(client_id, assertion)
    show(f"the account is annotated with client id {client_id}")
    show(f"Kubernetes signed a token for {claims(assertion)['sub']}")
    show(f"Entra answered with a token for principal {claims(token)['oid']}")

    step("5. Write a DNS record with it")
    workload = azure.arm_as(client_id, assertion)
    workload.write_record(ZONE, "hello", "written with workload identity")
    record = azure.owner.get(f"{ZONE}/TXT/hello")["properties"]
    show(f'{record["fqdn"]} TXT "{record["TXTRecords"][0]["value"][0]}"')

    step("6. Nothing else works")
    other_zone = azure.owner.create_zone("dns", "example.org")
    show_refusal(
        "writing to the zone example.org",
        lambda: workload.write_record(other_zone, "hello"),
        "AuthorizationFailed",
    )
    show_refusal(
        "signing in from the account `default`",
        lambda: azure.exchange(client_id, kube.token("default")),
        "AADSTS700213",
    )

    step("7. Delete the binding")
    kubectl(bed, "delete", "wib", NAME, "-n", NAME)
    if show_azure(bed, status["principalId"]):
        raise BedError("the binding left something behind in Azure")


def main() -> None:
    started = time.monotonic()
    print("Kubernetes is real here. Azure is SIMULATED on this machine: nothing reaches Microsoft.")
    step("1. Start Kubernetes, the Azure simulator and the operator")
    with tempfile.TemporaryDirectory(prefix="azbind-demo-") as folder:
        try:
            bed = launch.up(Path(folder), Options(owner_pid=os.getpid()))
            show(f"Kubernetes at {bed.api_url}, simulated Azure at {bed.azure.url}")
            tour(bed)
        finally:
            launch.down(Path(folder))
    step(f"Done in {time.monotonic() - started:.0f} s, and everything is stopped.")
    print("To try it by hand: make up, then .bed/exec kubectl apply -f config/examples/demo/")


if __name__ == "__main__":
    try:
        main()
    except (BedError, HttpError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
