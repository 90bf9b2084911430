"""`azbind validate` as a process, and beside the API server. Its rules have unit tests."""

import json
import subprocess

import pytest

from bed import launch
from harness import REPO, HttpError, manifests, role
from harness.cli import documents, on_terminal

AZBIND = launch.build_dir() / "azbind"
#: No kubeconfig, no Azure login and no PATH.
OFFLINE = {"HOME": "/nonexistent"}
BINDING = """\
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata: {name: app, namespace: team}
spec:
  roleAssignments:
    - role: Reader
      scope: resourceGroups/dns
"""


def azbind(*args, stdin=b""):
    stdin = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run([AZBIND, *args], input=stdin, capture_output=True, env=OFFLINE)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def validate(text, *flags):
    code, out, err = azbind("validate", "-f", "-", "-o", "json", *flags, stdin=text)
    assert code in (0, 1), err
    report = json.loads(out)
    assert report["valid"] == (code == 0)
    return report


def problems(text, *flags):
    return [(p["severity"], p["field"], p["message"]) for p in validate(text, *flags)["problems"]]


MALFORMED = {
    "spec.deletionPolicy": {"deletionPolicy": "delete"},
    "spec.suspend": {"suspend": "yes"},
    "spec.identity": {"identity": {"name": "a", "existing": {"id": "resourceGroups/x"}}},
    "spec.identity.tags": {"identity": {"tags": {"azbind-cluster": "x"}}},
    "spec.roleAssignments[0].scope": {"roleAssignments": [role("Reader", "resourceGroups/a/../b")]},
    "spec.roleAssignments[0].role": {"roleAssignments": [{"scope": "resourceGroups/a"}]},
    "spec.serviceAccounts[0].tokenExpirationSeconds": {
        "serviceAccounts": [{"name": "a", "tokenExpirationSeconds": 60}]
    },
}


@pytest.mark.parametrize("field", MALFORMED)
def test_it_refuses_the_fields_that_the_api_server_refuses(tenant, field):
    binding = manifests.binding("app", **MALFORMED[field])

    with pytest.raises(HttpError) as refusal:
        tenant.kube.create(binding, dry_run=True)

    assert field.rpartition(".")[2] in refusal.value.message
    assert ("error", field) in [found[:2] for found in problems(documents(binding))]


@pytest.mark.parametrize("example", ["demo", "dns", "jenkins", "keda", "peer-pods"])
def test_the_examples_are_valid(example):
    code, out, err = azbind("validate", "-R", "-f", REPO / "config/examples" / example)

    assert code == 0, out + err


def test_unusable_input_ends_with_2_and_prints_no_report(tmp_path):
    for path, cause in (("-", "holds no object"), (tmp_path / "absent.yaml", "cannot read")):
        code, out, err = azbind("validate", "-f", path, stdin="---\n")
        assert (code, out) == (2, "")
        assert cause in err


def test_strict_fails_on_a_skipped_file_unless_it_is_excluded(tmp_path):
    (tmp_path / "binding.yaml").write_text(BINDING)
    stray = tmp_path / "stray.yaml"
    stray.write_text("{{ end }}")

    def exit_code(*flags):
        return azbind("validate", "-f", tmp_path, *flags)[0]

    assert (exit_code(), exit_code("--strict")) == (0, 1)
    assert exit_code("--strict", "--exclude", stray) == 0


def test_colour_is_for_terminals_and_control_characters_reach_none(tmp_path):
    file = tmp_path / "binding.yaml"
    file.write_text(BINDING + '  "\\e]0;title\\a": 1\n')

    _, piped, _ = azbind("validate", "-f", file)
    _, shown = on_terminal([AZBIND, "validate", "-f", file], OFFLINE)

    assert "\x1b" not in piped
    assert "\x1b[31m" in shown
    assert "\\u001b]0;title\\u0007" in shown
    assert "\x1b]" not in shown


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_commands_and_flags(shell):
    code, script, _ = azbind("completion", shell)

    assert code == 0
    assert "bootstrap" in script
    assert "all-namespaces" in script
