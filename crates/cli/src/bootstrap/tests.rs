use std::collections::BTreeSet;

use azbind_azure::ResourceGroup;
use azbind_core::{
    arm::RoleId,
    azure::{self, Credential, Identity, RoleAssignment, Tags},
    azure_profile::Endpoints,
    marks::{Claims, assignment_id},
};
use clap::Parser;
use insta::assert_snapshot;

use super::{
    args::Args,
    desired::Desired,
    observed::Observed,
    plan::{Plan, Verb, Write},
    values,
};
use crate::{roles, ui};

const GUID: &str = "00000000-0000-0000-0000-000000000001";
const ISSUER: &str = "https://issuer.example.com/";
const OLD_ISSUER: &str = "https://old.example.com/";

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

struct Run {
    args: Args,
    desired: Desired,
    roles: BTreeSet<RoleId>,
}

fn parse(flags: &str) -> anyhow::Result<Run> {
    let line =
        format!("bootstrap --cluster-name prod --subscription {GUID} -g ids --role Reader {flags}");
    let Command { args } = Command::try_parse_from(line.split_whitespace())?;
    let issuer = args.issuer.clone().unwrap_or(ISSUER.into());
    Ok(Run {
        desired: Desired::new(
            &args,
            "azbind-system",
            issuer,
            &Endpoints::of_cloud(args.cloud),
        )?,
        roles: args.roles.iter().filter_map(roles::id_of).collect(),
        args,
    })
}

fn nothing() -> Observed {
    let named = |name: &str| (roles::id_of(&name.parse().unwrap()).unwrap(), name.into());
    let names = ["Reader", "AcrPull", roles::ACCESS_ADMINISTRATOR];
    Observed {
        role_names: names.map(named).into(),
        ..Observed::default()
    }
}

fn plan(flags: &str, observed: &Observed) -> Plan {
    let run = parse(flags).unwrap();
    Plan::new(&run.desired, &run.roles, observed).unwrap()
}

/// What Azure holds after a first run with these flags.
fn after(flags: &str) -> Observed {
    let (mut azure, principal) = (nothing(), GUID.parse().unwrap());
    let steps = plan(&format!("-l westeurope {flags}"), &azure).steps;
    for (_, write) in steps.into_iter().filter_map(|step| step.change) {
        match write {
            Write::Group { id, location, tags } => {
                let tags = Some(tags);
                azure.groups.insert(id, ResourceGroup { location, tags });
            }
            Write::Identity(azure::Write::CreateIdentity { id, tags, .. }) => {
                azure.identity = Some(Identity {
                    id,
                    client_id: GUID.parse().unwrap(),
                    principal_id: principal,
                    tenant_id: GUID.parse().unwrap(),
                    tags,
                });
            }
            Write::Identity(azure::Write::PutCredential { credential, .. }) => {
                azure.credentials.push(credential)
            }
            Write::Identity(other) => panic!("a first run would {other}"),
            Write::Definition(_) | Write::Permission(_) | Write::Owner(_) => {}
            Write::Assignment {
                role,
                scope,
                condition,
                ..
            } => azure.assignments.push(RoleAssignment {
                id: assignment_id(&scope, role, principal),
                role,
                principal,
                condition,
                claims: Claims::default(),
                created_at: None,
            }),
        }
    }
    azure
}

fn dry_run(flags: &str, observed: &Observed) -> String {
    let (Run { args, .. }, plan) = (parse(flags).unwrap(), plan(flags, observed));
    let lines: Vec<_> = plan.steps.iter().map(|step| step.preview()).collect();
    let warnings = plan
        .warnings
        .iter()
        .map(|text| format!("warning: {text}\n"));
    let values = values::for_chart(
        &args,
        &Endpoints::of_cloud(args.cloud),
        None,
        observed.identity.as_ref(),
    );
    let values = serde_saphyr::to_string(&values).unwrap();
    format!(
        "{}{}\n{values}",
        ui::unstyled(&lines),
        String::from_iter(warnings)
    )
}

#[test]
fn first_run() {
    let flags = "-l westeurope --tag team=dns --tag billed --existing-identity resourceGroups/old \
                 --adoptable-identity resourceGroups/legacy";
    assert_snapshot!(dry_run(flags, &nothing()));
}

#[test]
fn rebuilt_cluster_with_other_roles_and_tags() {
    let scopes = "--scope resourceGroups/dns --scope resourceGroups/images";
    let azure = after(&format!("--issuer {OLD_ISSUER} --role AcrPull {scopes}"));
    let flags = format!("--retired-issuer {OLD_ISSUER} --scope resourceGroups/dns --tag team=dns");
    assert_snapshot!(dry_run(&flags, &azure));
}

#[test]
fn retired_issuer_without_its_slash() {
    let azure = after(&format!("--issuer {OLD_ISSUER}"));
    assert_snapshot!(dry_run("--retired-issuer https://old.example.com", &azure));
}

#[test]
fn a_second_run_changes_nothing() {
    let plan = plan("--tag TEAM=dns", &after("--tag team=dns"));
    assert!(plan.steps.iter().all(|step| step.change.is_none()));
    assert_eq!(plan.warnings, [""; 0]);
}

#[test]
fn new_tags_join_those_of_the_identity() {
    let steps = plan("--tag TEAM=new", &after("--tag team=old --tag cost=1")).steps;
    let writes: Vec<_> = steps.into_iter().filter_map(|step| step.change).collect();
    let [(Verb::Update, Write::Identity(azure::Write::SetTags { tags, .. }))] = &writes[..] else {
        panic!("only the identity's tags should be written");
    };
    let expected = [("TEAM", "new"), ("cost", "1")].map(|(key, value)| (key.into(), value.into()));
    assert_eq!(*tags, Tags::from(expected));
}

#[test]
fn a_retired_credential_goes_last_unless_the_identity_is_full() {
    for (count, expected) in [(19, "create delete"), (20, "delete create")] {
        let mut azure = after(&format!("--issuer {OLD_ISSUER}"));
        let filler = Credential {
            issuer: "https://other.example.com/".into(),
            ..azure.credentials[0].clone()
        };
        azure.credentials.resize(count, filler);
        let steps = plan(&format!("--retired-issuer {OLD_ISSUER}"), &azure).steps;
        let verbs = steps
            .into_iter()
            .filter_map(|step| Some(step.change?.0.to_string()));
        assert_eq!(Vec::from_iter(verbs).join(" "), expected);
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let many = String::from_iter((0..48).map(|n| format!("--tag k{n}=v ")));
    for (flags, cause) in [
        ("--tag =x", "KEY=VALUE"),
        ("--tag a/b=x", "none of"),
        ("--tag Azbind-cluster=x", "reserved"),
        (&format!("--tag a={}", "x".repeat(257)), "256 characters"),
        ("--tag a=1 --tag A=2", "given twice"),
        (&many, "room for 47"),
        (
            &format!("--retired-issuer {ISSUER}"),
            "lock the operator out",
        ),
        (
            "--issuer https://kubernetes.default.svc",
            "cannot fetch its keys",
        ),
        ("--operator-group ids", "the operator's own identity"),
        ("--scope https://portal.azure.com/#x", "--scope is wrong"),
        ("", "pass --location"),
    ] {
        let planned = parse(flags).and_then(|run| Plan::new(&run.desired, &run.roles, &nothing()));
        let error = planned.err().map(|error| error.to_string());
        assert!(
            error.as_ref().is_some_and(|e| e.contains(cause)),
            "{flags}: {error:?}"
        );
    }
}
