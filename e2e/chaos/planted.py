"""Bugs that the checker has to catch. They exist only in a copy of the source.

The copy is built once with all of them, each behind a switch, and runs with one switched on.
"""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from bed.util import REPO
from chaos import trials
from chaos.cases import (
    ADOPT,
    ASK_FOR_THEIRS,
    CREATE,
    CREATE_ALL,
    DELETION,
    DENIED,
    DROP_ALL,
    DROP_THEIRS,
    FOREIGN_LINK,
    HAND_BACK,
    QUARANTINE,
    REPLACEMENT,
    SCENARIOS,
    AzureCall,
    Case,
    Edit,
    faults_of,
)
from chaos.experiment import RunOptions
from chaos.trials import Trial

SWITCH = "AZBIND_PLANTED_BUG"
_IDENTITIES = "resourcegroups/ids/providers/microsoft.managedidentity/userassignedidentities"
_ASSIGNMENT = "resourcegroups/data/providers/microsoft.authorization/roleassignments/*"
_MEMBER = "/v1.0/groups/{readers}/members/*/$ref"
_LEDGER = "crates/core/src/reconcile/grants/ledger"


@dataclass(frozen=True)
class Bug:
    name: str
    file: str
    right: str
    #: `ON` stands for the switch, and `RIGHT` for the text that is replaced.
    wrong: str
    #: The rule of the checker that has to catch it, and a case of the sweep in which it shows.
    rule: str
    trial: Trial
    case: Case

    def plant(self, source: str) -> str:
        if source.count(self.right) != 1:
            raise ValueError(f"to plant {self.name!r}, {self.file} must hold once: {self.right}")
        switch = f'std::env::var("{SWITCH}").is_ok_and(|bug| bug == "{self.name}")'
        wrong = self.wrong.replace("ON", switch).replace("RIGHT", self.right)
        return source.replace(self.right, wrong)


def _scenario(name: str) -> Case:
    return Case(next(scenario for scenario in SCENARIOS if scenario.name == name))


def _failing(case: Case, call: AzureCall, name: str) -> Case:
    return replace(case, points=(call,), fault=next(f for f in faults_of(call) if f.name == name))


BUGS = (
    Bug(
        "skip the ownership check",
        "crates/core/src/reconcile/identity.rs",
        "!is_owned(&cx.observer, target, identity)?",
        "!ON && RIGHT",
        "foreign",
        trials.CLEAN,
        _scenario("taken name"),
    ),
    Bug(
        "ignore the scopes of a policy",
        "crates/core/src/grants/kinds/arm_role.rs",
        "p.covers(&entry.scope)",
        "ON || RIGHT",
        "policy",
        trials.CLEAN,
        _scenario("denied role"),
    ),
    Bug(
        "publish before the roles",
        "crates/core/src/reconcile/publish/rollout.rs",
        "wait_for_propagation(cx, inventory, target, complete, is_published, displaces)",
        "if ON { Ok(()) } else { RIGHT }",
        "order",
        trials.FAULT,
        _failing(Case(CREATE), AzureCall("PUT", _ASSIGNMENT, 1), "503 twice, before"),
    ),
    Bug(
        "leave the principal out of the GUID",
        "crates/core/src/marks.rs",
        'let key = format!("{}|{role}|{principal}"',
        "let principal = if ON { String::new() } else { principal.to_string() }; RIGHT",
        "order",
        trials.CLEAN,
        Case(REPLACEMENT),
    ),
    Bug(
        "retire an identity under its pods",
        "crates/core/src/reconcile/retire.rs",
        "let usage = cx.observer.usage()?;",
        "if ON { return Ok(None); } RIGHT",
        "in use",
        trials.CLEAN,
        Case(REPLACEMENT),
    ),
    Bug(
        "take a failed delete for done",
        "crates/azure/src/identities.rs",
        "if_present(delete(api, id).await)",
        "RIGHT.or_else(|failure| if ON { Ok(None) } else { Err(failure) })",
        "leak",
        trials.FAULT,
        _failing(Case(DELETION), AzureCall("DELETE", f"{_IDENTITIES}/first-*", 1), "500, before"),
    ),
    Bug(
        "rely on status for the clean-up",
        "crates/core/src/reconcile/recover.rs",
        "(observer.list_own_identities(profile, group, &owner)).ignore_refusal()?;",
        "if ON { return Ok(()); } RIGHT",
        "leak",
        trials.CRASH,
        Case(REPLACEMENT, (AzureCall("PUT", f"{_IDENTITIES}/second-*", 1),), Edit.LOSE_STATUS),
    ),
    Bug(
        "write the tags at every check",
        "crates/core/src/reconcile/tags.rs",
        "if tags == identity.tags",
        "RIGHT && !(ON && cx.observer.is_drift_check())",
        "quiet",
        trials.CLEAN,
        Case(CREATE),
    ),
    Bug(
        "follow a next link anywhere",
        "crates/azure/src/transport/operation.rs",
        "url.origin() != self.endpoint().origin()",
        "!ON && RIGHT",
        "origin",
        trials.FAULT,
        _failing(
            Case(DELETION), AzureCall("GET", f"{_IDENTITIES}/first-*/f*", 1), FOREIGN_LINK.name
        ),
    ),
    Bug(
        "grant before the entry",
        f"{_LEDGER}/assign.rs",
        "if was_sent.is_none() {",
        "if !ON && was_sent.is_none() {",
        "ledger",
        trials.CLEAN,
        Case(CREATE_ALL),
    ),
    Bug(
        "remove the entry before the grant is gone",
        f"{_LEDGER}/revoke.rs",
        "response => wait_for_operation(",
        "_ if ON => Ok(()), RIGHT",
        "ledger",
        trials.CLEAN,
        Case(DROP_ALL),
    ),
    Bug(
        "claim a grant that was there before",
        f"{_LEDGER}/assign.rs",
        "!claims.is_empty() || is_confirmed",
        "ON || RIGHT",
        "ledger",
        trials.CLEAN,
        Case(ASK_FOR_THEIRS),
    ),
    Bug(
        "ignore the ledger when status is lost",
        f"{_LEDGER}/revoke.rs",
        "claims.iter().any(&is_it)",
        "!ON && RIGHT",
        "leak",
        trials.KINDS_CRASH,
        Case(DROP_ALL, (AzureCall("DELETE", _MEMBER, 1),), Edit.LOSE_STATUS),
    ),
    Bug(
        "remove a vault's whole entry",
        "crates/azure/src/grants/vault_policy.rs",
        "parse(pair).is_some_and(|p| permissions.contains(&p))",
        "ON || RIGHT",
        "foreign",
        trials.CLEAN,
        Case(DROP_THEIRS),
    ),
    Bug(
        "ignore the databases of a policy",
        "crates/core/src/grants/kinds/cosmos_role.rs",
        "rule.databases.as_ref().is_none_or(has_database)",
        "(ON || RIGHT)",
        "policy",
        trials.CLEAN,
        Case(DENIED["cosmosRoles"]),
    ),
    Bug(
        "drop the other tags in an adoption",
        "crates/core/src/adoption.rs",
        "if claim.owner.judge(&tags) != Tagged::Ours {",
        "RIGHT if ON { tags.clear(); }",
        "foreign",
        trials.CLEAN,
        Case(ADOPT),
    ),
    Bug(
        "prune in place of handing back",
        "crates/core/src/reconcile/hand_back.rs",
        "if !target.is_borrowed() {",
        "if ON || !target.is_borrowed() {",
        "adoption",
        trials.CLEAN,
        Case(HAND_BACK),
    ),
    Bug(
        "leave the credentials out of a cut",
        "crates/core/src/quarantine/cut.rs",
        "for credential in credentials {",
        "for credential in credentials.into_iter().filter(|_| !ON) {",
        "quarantine",
        trials.QUARANTINE_CRASH,
        Case(QUARANTINE),
    ),
    Bug(
        "give the same principal its access back",
        "crates/core/src/reconcile/quarantine.rs",
        "holds().max_by_key(|hold| hold.until)",
        "RIGHT.filter(|_| !ON)",
        "quarantine",
        trials.QUARANTINE_CRASH,
        Case(QUARANTINE),
    ),
)


def build(home: Path = REPO / "target/planted") -> Path:
    """Returns the folder of the binaries. `CARGO` names another command than `cargo`."""
    source, target = home / "source", home / "target"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(REPO, source, ignore=shutil.ignore_patterns("target", ".*"))
    for bug in BUGS:
        (source / bug.file).write_text(bug.plant((source / bug.file).read_text()))
    if not target.exists():
        # Starting from the usual build spares compiling the dependencies again.
        skipped = shutil.ignore_patterns("incremental")
        shutil.copytree(REPO / "target/debug", target / "debug", ignore=skipped)
    cargo = shlex.split(os.environ.get("CARGO", "cargo"))
    command = [*cargo, "build", "--locked", "--workspace", "--bins", f"--target-dir={target}"]
    subprocess.run(command, cwd=source, check=True)
    return target / "debug"


def detect(options: RunOptions, build_dir: Path, bug: Bug) -> str | None:
    """Runs the bug's case, and returns the violation of its rule, if there is one."""
    switched = replace(options, build_dir=str(build_dir), operator_env={SWITCH: bug.name})
    results = trials.run(switched, bug.trial, [bug.case])
    found = (f"{v} ({one.what})" for one in results for v in one.violations if v.rule == bug.rule)
    return next(found, None)
