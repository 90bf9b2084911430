"""Stand-ins for other projects' Helm charts, which cannot be fetched where the tests run.

Each reads an example's values under the real chart's names, and returns the real chart's accounts
and workloads, reduced to what bears on identity.
"""

from pathlib import Path

import yaml

from bed.azwi import USE
from bed.util import Json
from harness import manifests
from harness.charts import write_chart
from harness.tenant import Tenant


def install(tenant: Tenant, folder: Path, release: str, objects: list[Json]) -> None:
    """With Helm itself, so that its order and its checks of ownership apply."""
    tenant.helm("install", release, write_chart(folder / release, *objects))


def external_dns(values_file: Path, container: Json) -> list[Json]:
    values = _read(values_file)
    account = values["serviceAccount"]
    arguments = [values["provider"]["name"], *values["domainFilters"]]
    deployment = manifests.deployment(
        values["fullnameOverride"],
        spec={"strategy": {"type": "Recreate"}},
        account=account["name"],
        azwi=False,
        labels=values["podLabels"],
        volumes=values["extraVolumes"],
        container=container | {"args": arguments, "volumeMounts": values["extraVolumeMounts"]},
    )
    created = [manifests.service_account(account["name"])] if account.get("create", True) else []
    return [*created, deployment]


def cert_manager(values_file: Path, container: Json) -> list[Json]:
    values = _read(values_file)
    name = values["serviceAccount"]["name"]
    return [
        manifests.service_account(name),
        manifests.deployment(name, azwi=False, labels=values["podLabels"], container=container),
    ]


def keda(values_file: Path) -> list[Json]:
    enabled = _read(values_file)["podIdentity"]["azureWorkload"]["enabled"]
    labels = {USE: "true"} if enabled else {}
    name = "keda-operator"
    return [manifests.service_account(name), manifests.deployment(name, azwi=False, labels=labels)]


def peer_pods(values_file: Path) -> list[Json]:
    values = _read(values_file)
    adaptor, cleaner = "cloud-api-adaptor", "peerpodctrl-controller-manager"
    return [
        *map(manifests.service_account, (adaptor, cleaner)),
        manifests.daemon_set(
            adaptor, azwi=False, labels=values["daemonset"]["podLabels"], hostNetwork=True
        ),
        manifests.deployment(cleaner, azwi=False, labels=values["resourceCtrl"]["podLabels"]),
    ]


def jenkins_pod(values_file: Path, container: Json) -> Json:
    """The pod that the Jenkins operator makes, without its claim: the bed has no storage."""
    values = _read(values_file)["jenkins"]
    return manifests.pod(
        f"jenkins-{values['name']}",
        account=f"jenkins-operator-{values['name']}",
        azwi=False,
        labels=values.get("labels"),
        volumes=[volume for volume in values["volumes"] if "persistentVolumeClaim" not in volume],
        container=container | {key: values[key] for key in ("env", "volumeMounts")},
    )


def _read(values_file: Path) -> Json:
    values: Json = yaml.safe_load(values_file.read_text())
    return values
