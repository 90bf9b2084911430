"""Get a token for ARM from the environment alone, print whose it is, and idle."""

import base64
import json
import os
import signal
import sys

from azure.identity import WorkloadIdentityCredential

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    credential = WorkloadIdentityCredential(
        authority=os.environ["AZURE_AUTHORITY_HOST"], disable_instance_discovery=True
    )
    payload = credential.get_token("https://management.azure.com/.default").token.split(".")[1]
    print("signed in as", json.loads(base64.urlsafe_b64decode(f"{payload}=="))["oid"])
    signal.pause()
