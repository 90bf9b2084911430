"""`azbind validate`, and the forms of input that every `-f` takes. None of it needs a cluster."""

import json
import subprocess
import time

import pytest

from bed import launch
from harness import REPO, HttpError, grant, manifests, role
from harness.cli import documents, on_terminal

AZBIND = launch.build_dir() / "azbind"
#: No kubeconfig, no Azure login and no PATH.
OFFLINE = {"HOME": "/nonexistent"}
DNS = "DNS Zone Contributor"
BINDING = """\
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata: {name: app, namespace: team}
spec:
  roleAssignments:
    - role: Reader
      scope: resourceGroups/dns
"""
AS_JSON = json.dumps(manifests.binding("app", role("Reader", "resourceGroups/dns")))
ANCHORED = BINDING.replace("scope: ", "scope: &dns ") + f"    - {{role: {DNS}, scope: *dns}}\n"
UNRELATED = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec: {any: thing}\n"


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


def policy(*grants, **spec):
    return manifests.policy("teams", *grants, **{"namespaces": {"names": ["team"]}} | spec)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"---\n# nothing\n---\n{BINDING}---\n---\n", id="empty documents"),
        pytest.param(f"{UNRELATED}---\n{BINDING}", id="unrelated kinds"),
        pytest.param(ANCHORED, id="anchors"),
        pytest.param(AS_JSON, id="JSON"),
        pytest.param(f'{{"kind": "Secret"}}\n{AS_JSON}\n', id="JSON stream"),
        pytest.param(f'{{"apiVersion": "v1", "kind": "List", "items": [{AS_JSON}]}}', id="List"),
        pytest.param(f'{{"kind": "list", "items": [{AS_JSON}]}}', id="misspelt List"),
        pytest.param(BINDING.replace("\n", "\r\n"), id="CRLF"),
        pytest.param("\ufeff" + BINDING, id="byte-order mark"),
        pytest.param(BINDING.encode("utf-16"), id="UTF-16"),
        pytest.param(BINDING.rstrip(), id="no last newline"),
        pytest.param(BINDING + "status: {clientId: x}\n", id="saved with status"),
    ],
)
def test_input_is_read_as_people_save_it(text):
    report = validate(text)

    assert (report["bindings"], report["problems"]) == (1, [])


def test_folders_are_read_and_those_within_only_on_request(tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "one.yaml").write_text(BINDING)
    (tmp_path / "below/two.yml").write_text(BINDING.replace("name: app", "name: two"))
    (tmp_path / "README.md").write_text("{ not a manifest")

    def count(*flags):
        return json.loads(azbind("validate", "-f", tmp_path, "-o", "json", *flags)[1])["bindings"]

    assert (count(), count("-R")) == (1, 2)


def test_a_problem_names_file_line_document_and_field_and_suggests_the_near_match(tmp_path):
    file = tmp_path / "team.yaml"
    file.write_text(f"{UNRELATED}---\n{BINDING.replace('roleAssignments', 'roleAsignments')}")

    code, out, _ = azbind("validate", "-f", file)

    assert code == 1
    assert out.splitlines()[0] == (
        f"{file}:10: error: spec.roleAsignments: unknown field; did you mean roleAssignments? "
        "(document 2, WorkloadIdentityBinding app)"
    )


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


@pytest.mark.parametrize(
    ("typo", "field", "hint"),
    [
        (("IdentityBinding", "IdentityBindng"), "kind", "did you mean WorkloadIdentityBinding?"),
        (("v1alpha1", "v1"), "apiVersion", "must be azbind.dev/v1alpha1"),
    ],
)
def test_a_typo_does_not_pass_a_binding_off_as_unrelated(typo, field, hint):
    ((severity, found, message),) = problems(BINDING.replace(*typo))

    assert (severity, found) == ("error", field)
    assert hint in message


def test_bindings_are_held_against_the_policies_beside_them():
    binding = ANCHORED + "    - {role: Reader, scope: resourceGroups/dns-prod}\n"
    reader = grant("reader", "resourceGroups/dns")

    assert problems(f"{binding}---\n{documents(policy(reader))}") == [
        ("error", "spec.roleAssignments[1]", f"no policy allows role {DNS} at resourceGroups/dns"),
        (
            "error",
            "spec.roleAssignments[2]",
            "no policy allows role Reader at resourceGroups/dns-prod",
        ),
    ]
    generous = policy(grant(["Reader", DNS], "resourceGroups/dns*"))
    assert problems(f"{binding}---\n{documents(generous)}") == []


def test_what_the_files_cannot_tell_is_a_warning_until_they_can():
    selecting = policy(
        grant("Reader", "resourceGroups/dns"), namespaces={"selector": {"matchLabels": {"a": "b"}}}
    )
    text = f"{BINDING}---\n{documents(selecting)}---\n"

    def namespace(**labels):
        return documents(manifests.manifest("v1", "Namespace", "team", metadata={"labels": labels}))

    ((severity, _, message),) = problems(text)
    assert severity == "warning"
    assert "give its Namespace manifest too" in message
    assert not validate(text, "--strict")["valid"]
    assert problems(text + namespace(a="b")) == []
    assert problems(text + namespace(a="c")) == [
        ("error", "metadata.namespace", "no policy lets namespace team use profile default")
    ]


def test_a_workload_on_a_bound_account_needs_the_label_or_a_token_of_its_own():
    own_token = {"env": [{"name": "AZURE_FEDERATED_TOKEN_FILE", "value": "/token"}]}
    workloads = documents(
        manifests.deployment("labelled", account="app"),
        manifests.deployment("forgetful", account="app", azwi=False),
        manifests.deployment("elsewhere", azwi=False),
        manifests.pod("declared", account="app", azwi=False, container=own_token),
    )

    (problem,) = validate(f"{BINDING}---\n{workloads}", "-n", "team")["problems"]

    assert (problem["severity"], problem["name"]) == ("warning", "forgetful")
    assert problem["field"] == "spec.template.metadata.labels"
    assert "azure.workload.identity/use" in problem["message"]


@pytest.mark.parametrize("example", ["demo", "dns", "jenkins", "keda", "peer-pods"])
def test_the_examples_are_valid(example):
    code, out, err = azbind("validate", "-R", "-f", REPO / "config/examples" / example)

    assert code == 0, out + err


def _laughs():
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))
    return "\n".join(["a0: &a0 [x]", *levels])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"#" * (64 * 2**20 + 1), "larger than 64 MiB"),
        (lambda: "[" * 100_000, "levels deep"),
        (lambda: "".join(f"{' ' * n}a:\n" for n in range(500)), "levels deep"),
        (_laughs, "aliases expand"),
        (lambda: b"kind: \xff\xfe", "save it as UTF-8"),
        (lambda: "kind: A\nkind: B\n", "duplicate"),
        (lambda: "{{- if .Values.on }}\nkind: A\n{{- end }}\n", "render it first"),
        (lambda: BINDING.replace("kind: ", "kind:\xa0"), "line 2 has a non-breaking space"),
        (lambda: "---\n", "holds no object"),
    ],
    ids=["huge", "deep", "indents", "aliases", "binary", "twice", "template", "pasted", "empty"],
)
def test_unusable_input_gets_a_quick_refusal_with_its_cause(make, cause):
    text, began = make(), time.monotonic()

    code, out, err = azbind("validate", "-f", "-", stdin=text)

    assert (code, out) == (2, "")
    assert cause in err
    assert time.monotonic() - began < 30


def test_a_missing_file_and_an_empty_folder_are_errors(tmp_path):
    for path, cause in ((tmp_path / "absent.yaml", "cannot read"), (tmp_path, "holds no .yaml")):
        code, _, err = azbind("validate", "-f", path)
        assert code == 2
        assert cause in err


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
