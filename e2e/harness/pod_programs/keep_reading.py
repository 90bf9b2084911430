"""keep_reading.py ZONE_ID: read a zone without pause, and exit at the first call that fails.

Each round signs in afresh and nothing is retried, so no cache hides an identity that has gone.
After the first round it creates /tmp/working, for a readiness probe.
"""

import os
import signal
import sys
import time
from pathlib import Path

from azure.identity import WorkloadIdentityCredential
from azure.mgmt.dns import DnsManagementClient

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    segments = sys.argv[1].split("/")
    subscription, group, zone = segments[2], segments[4], segments[-1]
    endpoint = os.environ["AZURE_RESOURCE_MANAGER_ENDPOINT"]
    while True:
        credential = WorkloadIdentityCredential(
            authority=os.environ["AZURE_AUTHORITY_HOST"],
            disable_instance_discovery=True,
            retry_total=0,
        )
        with DnsManagementClient(credential, subscription, base_url=endpoint, retry_total=0) as dns:
            dns.zones.get(group, zone)
        Path("/tmp/working").touch()
        time.sleep(0.1)
