"""write_record.py ZONE_ID RECORD [--stay]: write a TXT record as the pod's workload identity.

It runs in a pod, with Microsoft's SDKs and only what azwi injected. The record holds the client id.
With `--stay` it then creates /tmp/written, for a readiness probe, and idles.
"""

import os
import signal
import sys
from pathlib import Path

from azure.identity import WorkloadIdentityCredential
from azure.mgmt.dns import DnsManagementClient
from azure.mgmt.dns.models import RecordSet, TxtRecord

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    zone_id, record, *flags = sys.argv[1:]
    segments = zone_id.split("/")
    subscription, group, zone = segments[2], segments[4], segments[-1]
    credential = WorkloadIdentityCredential(
        authority=os.environ["AZURE_AUTHORITY_HOST"], disable_instance_discovery=True
    )
    endpoint = os.environ["AZURE_RESOURCE_MANAGER_ENDPOINT"]
    dns = DnsManagementClient(credential, subscription, base_url=endpoint)
    text = TxtRecord(value=[os.environ["AZURE_CLIENT_ID"]])
    dns.record_sets.create_or_update(
        group, zone, record, "TXT", RecordSet(ttl=60, txt_records=[text])
    )
    print(f"wrote {record}.{zone}")
    if "--stay" in flags:
        Path("/tmp/written").touch()
        signal.pause()
