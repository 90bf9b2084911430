"""Makes the Azure calls of external-dns or cert-manager, with Microsoft's SDKs.

dns_controller.py azure|azure-private-dns ZONE    as external-dns, with /etc/kubernetes/azure.json
dns_controller.py dns01 SUBSCRIPTION GROUP ZONE   as cert-manager, with an issuer's three fields
"""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.identity import WorkloadIdentityCredential
from azure.mgmt.dns import DnsManagementClient
from azure.mgmt.dns import models as public
from azure.mgmt.privatedns import PrivateDnsManagementClient
from azure.mgmt.privatedns import models as private

ENDPOINT = os.environ["AZURE_RESOURCE_MANAGER_ENDPOINT"]
ADDRESS = "192.0.2.1"


def sign_in(tenant: str | None = None) -> WorkloadIdentityCredential:
    return WorkloadIdentityCredential(
        tenant_id=tenant,
        authority=os.environ["AZURE_AUTHORITY_HOST"],
        disable_instance_discovery=True,
    )


def external_dns(provider: str, domain: str) -> None:
    config = json.loads(Path("/etc/kubernetes/azure.json").read_text())
    if not config["useWorkloadIdentityExtension"]:
        sys.exit("azure.json does not ask for workload identity")
    credential = sign_in(config["tenantId"])
    subscription, group = config["subscriptionId"], config["resourceGroup"]
    if provider == "azure":
        dns = DnsManagementClient(credential, subscription, base_url=ENDPOINT)
        zones = [str(zone.name) for zone in dns.zones.list_by_resource_group(group)]
        list(dns.record_sets.list_all_by_dns_zone(group, domain))
        record = public.RecordSet(ttl=300, a_records=[public.ARecord(ipv4_address=ADDRESS)])
        # Beyond what external-dns would do, it tries the zones outside its filter too.
        for zone in sorted(zones):
            try:
                dns.record_sets.create_or_update(group, zone, "www", "A", record)
                print(f"wrote www.{zone}")
            except HttpResponseError as error:
                print(f"{zone}: {error.status_code}")
    else:
        inner = PrivateDnsManagementClient(credential, subscription, base_url=ENDPOINT)
        (name,) = (
            z.name for z in inner.private_zones.list_by_resource_group(group) if z.name == domain
        )
        list(inner.record_sets.list(group, domain))
        entry = private.RecordSet(
            {"properties": {"ttl": 300, "aRecords": [{"ipv4Address": ADDRESS}]}}
        )
        inner.record_sets.create_or_update(group, domain, "A", "www", entry)
        print(f"wrote www.{name}")


def cert_manager(subscription: str, group: str, zone: str) -> None:
    records = DnsManagementClient(sign_in(), subscription, base_url=ENDPOINT).record_sets
    name = "_acme-challenge"
    with suppress(ResourceNotFoundError):
        records.get(group, zone, name, "TXT")
    challenge = public.RecordSet(ttl=60, txt_records=[public.TxtRecord(value=["challenge"])])
    written = records.create_or_update(group, zone, name, "TXT", challenge, if_none_match="*")
    records.delete(group, zone, name, "TXT", if_match=written.etag)
    print(f"wrote and removed {name}.{zone}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.argv[1] == "dns01":
        cert_manager(*sys.argv[2:])
    else:
        external_dns(*sys.argv[1:])
    print("done")
    signal.pause()
