"""What end-to-end tests are written with. docs/testing.md is the tour."""

from bed.azure import Arm, Azure, claims
from bed.azwi import CLIENT_ID, TENANT_ID, USE
from bed.handle import Bed
from bed.https import HttpError
from bed.kube import Kube
from bed.util import REPO, Json
from harness import manifests
from harness.activity import Activity
from harness.binding import Binding
from harness.manifests import grant, role
from harness.pods import PodRecorder, client_ids, is_ready
from harness.tenant import Tenant
from harness.waiting import consistently, eventually, refused

__all__ = [
    "CLIENT_ID",
    "REPO",
    "TENANT_ID",
    "USE",
    "Activity",
    "Arm",
    "Azure",
    "Bed",
    "Binding",
    "HttpError",
    "Json",
    "Kube",
    "PodRecorder",
    "Tenant",
    "claims",
    "client_ids",
    "consistently",
    "eventually",
    "grant",
    "is_ready",
    "manifests",
    "refused",
    "role",
]
