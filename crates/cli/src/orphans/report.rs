//! What `orphans` found and did, as text, as data and as an exit code.

use std::{collections::BTreeSet, fmt};

use azbind_core::{
    arm::{IdentityId, PrincipalId},
    azure::Credential,
    discover::Gap,
    grants::{GrantId, LedgerId},
    marks::{Claim, Owner},
};
use serde::{Serialize, Serializer};

use crate::{
    exit::Exit,
    grant_names::{kind_name, kind_width},
    ui::{BAD, BOLD, DIM, GOOD, Line, WARN},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub cluster_name: String,
    /// In the order of deletion: grants, then credentials, then identities.
    pub orphans: Vec<Orphan>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_texts")]
    pub unsearched: Vec<Gap>,
    #[serde(skip)]
    pub allow_partial_search: bool,
}

#[derive(Serialize)]
pub(super) struct Orphan {
    pub kind: &'static str,
    pub id: String,
    /// The binding that made it, where its marks tell.
    pub binding: Option<String>,
    pub summary: String,
    /// Something to weigh before deleting it.
    pub note: Option<String>,
    pub spared: Option<Spared>,
    pub deleted: bool,
    pub error: Option<String>,
    #[serde(skip)]
    pub target: Target,
    #[serde(skip)]
    pub principal: PrincipalId,
}

/// What `--delete` removes for one orphan.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Target {
    Claim(GrantId, Claim),
    /// A claim in the identity's ledger.
    Entry(IdentityId, LedgerId, Claim),
    /// A grant that has outlived its identity.
    Leftover(LedgerId),
    Credential(IdentityId, String),
    Identity(IdentityId),
    /// azbind's tags on an identity that stays for somebody else.
    Tags(IdentityId),
}

/// Why `--delete` leaves an orphan. Pods and bindings are given as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Spared {
    UsedByPod(String),
    UsedByBinding(String),
    RecordedBy(String),
    BindingExists(String),
    ClaimOfOtherIssuer,
    CredentialOfOtherIssuer(String),
    StillTrusts(Credential),
    ForeignCredential(Credential),
    StillClaimed(Owner),
    CredentialsUnknown,
    GrantsUnknown,
    IdentityUnknown,
    PrincipalUnknown,
    NotConfirmed,
    DeletionFailed,
}

impl Orphan {
    pub fn new(
        target: Target,
        principal: PrincipalId,
        owner: Option<&Owner>,
        summary: String,
    ) -> Self {
        let (kind, id) = match &target {
            Target::Claim(id, _) => (kind_name(id.place().kind()), id.to_string()),
            Target::Entry(_, id, _) | Target::Leftover(id) => (
                kind_name(id.key.place().kind()),
                GrantId::Ledger(id.clone()).to_string(),
            ),
            Target::Credential(on, name) => (
                "credential",
                format!("{on}/federatedIdentityCredentials/{name}"),
            ),
            Target::Identity(id) => ("identity", id.to_string()),
            Target::Tags(id) => ("tags", id.to_string()),
        };
        Self {
            kind,
            id,
            binding: owner.map(|owner| format!("{}/{}", owner.namespace, owner.binding)),
            summary,
            note: None,
            spared: None,
            deleted: false,
            error: None,
            target,
            principal,
        }
    }

    fn is_in_token(&self) -> bool {
        matches!(&self.target, Target::Entry(_, id, _) if id.key.place().kind().names().is_in_token)
    }

    fn lines(&self, width: usize) -> impl Iterator<Item = Line> {
        let (style, state, why) = match (&self.error, &self.spared) {
            (Some(error), _) => (BAD, "failed", Some(error.clone())),
            (_, Some(why)) => (DIM, "spared", Some(why.to_string())),
            _ if self.deleted => (GOOD, "deleted", None),
            _ => (WARN, "orphan", self.note.clone()),
        };
        let head = Line::new().styled(style, format_args!("  {state:<8}"));
        let head = head.plain(format_args!("{:<width$} {}", self.kind, self.summary));
        let indent = width + 11;
        let why = why.map(|why| Line::new().styled(DIM, format_args!("{:indent$}{why}", "")));
        [head].into_iter().chain(why)
    }
}

impl Report {
    pub fn deletable(&self) -> impl Iterator<Item = &Orphan> {
        self.orphans.iter().filter(|orphan| orphan.spared.is_none())
    }

    pub fn lines(&self) -> Vec<Line> {
        let name = &self.cluster_name;
        if self.orphans.is_empty() {
            return vec![Line::new().plain(format_args!("Cluster {name} has no orphans."))];
        }
        let width = kind_width(self.orphans.iter().map(|orphan| orphan.kind));
        let mut lines = Vec::new();
        for binding in BTreeSet::from_iter(self.orphans.iter().map(|orphan| &orphan.binding)) {
            let heading = (binding.as_deref()).unwrap_or("(the binding's name is not recorded)");
            lines.push(Line::new().styled(BOLD, heading));
            let own = (self.orphans.iter()).filter(|orphan| orphan.binding == *binding);
            lines.extend(own.flat_map(|orphan| orphan.lines(width)));
            lines.push(Line::new());
        }
        if self.deletable().any(Orphan::is_in_token) {
            let note = "A token that has been issued keeps a group or app role for up to 24 hours.";
            lines.push(Line::new().styled(WARN, note));
        }
        let deleted = self.orphans.iter().filter(|orphan| orphan.deleted).count();
        let deletable = self.deletable().count();
        let (left, spared) = (deletable - deleted, self.orphans.len() - deletable);
        lines.push(Line::new().plain(format_args!(
            "Cluster {name}: {left} that --delete removes, {spared} spared, {deleted} deleted."
        )));
        lines
    }

    /// Where the search could not look, and how to go on.
    pub fn warnings(&self) -> Vec<String> {
        let describe = |gap: &Gap| match gap.is_forbidden() {
            true => format!(
                "you may not list {}, so there may be more there",
                gap.listing
            ),
            false => gap.to_string(),
        };
        let mut warnings = Vec::from_iter(self.unsearched.iter().map(describe));
        if self.spares_for(&[Spared::GrantsUnknown, Spared::IdentityUnknown]) {
            warnings.push(
                "some orphans are spared because the search was partial; run it again with Reader \
                 on the tenant's root management group, or add --allow-partial-search to accept \
                 that roles in those places are left behind"
                    .into(),
            );
        }
        warnings
    }

    /// A refusal alone is no failure, since few users may read a whole tenant. It becomes one when
    /// it keeps `--delete` from finishing.
    pub fn exit(&self, was_deleting: bool) -> Exit {
        use Spared::{CredentialsUnknown, GrantsUnknown, IdentityUnknown};
        let held_back = self.spares_for(&[CredentialsUnknown, GrantsUnknown, IdentityUnknown]);
        let azure_failed = self.unsearched.iter().any(|gap| !gap.is_forbidden());
        if self.orphans.iter().any(|orphan| orphan.error.is_some())
            || was_deleting && held_back
            || azure_failed && !self.allow_partial_search
        {
            Exit::Failure
        } else {
            Exit::Success
        }
    }

    fn spares_for(&self, reasons: &[Spared]) -> bool {
        let mut given = self.orphans.iter().flat_map(|orphan| &orphan.spared);
        given.any(|reason| reasons.contains(reason))
    }
}

impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UsedByPod(pod) => write!(f, "pod {pod} runs with the identity"),
            Self::UsedByBinding(binding) => write!(f, "binding {binding} uses it"),
            Self::RecordedBy(binding) => write!(f, "binding {binding} has it in its status"),
            Self::BindingExists(binding) => write!(
                f,
                "binding {binding} no longer uses it, and it stays while that binding exists"
            ),
            Self::ClaimOfOtherIssuer => f.write_str(
                "another issuer claims it; list that in retiredIssuers once its cluster is gone",
            ),
            Self::CredentialOfOtherIssuer(issuer) => write!(
                f,
                "it is for another issuer; list {issuer} in retiredIssuers once its cluster is gone"
            ),
            Self::StillTrusts(found) => write!(f, "it still trusts {}", trusted(found)),
            Self::ForeignCredential(found) => write!(
                f,
                "it still trusts {}; credential {} is somebody else's, so only what is azbind's \
                 is taken off",
                trusted(found),
                found.name
            ),
            Self::StillClaimed(owner) => write!(f, "{owner} still claims one of its roles"),
            Self::CredentialsUnknown => f.write_str("its credentials could not be listed"),
            Self::GrantsUnknown => f.write_str("it may have roles where the search could not look"),
            Self::IdentityUnknown => {
                f.write_str("its identity may be in use, and lie where the search could not look")
            }
            Self::PrincipalUnknown => f.write_str(
                "its identity may only be new or out of sight; turn Graph on in the profile to be sure",
            ),
            Self::NotConfirmed => f.write_str("it was not on the list that you confirmed"),
            Self::DeletionFailed => {
                f.write_str("one of its roles or credentials could not be deleted")
            }
        }
    }
}

fn trusted(credential: &Credential) -> String {
    match credential.subject.as_str() {
        "" => credential.issuer.clone(),
        subject => format!("{subject} of {}", credential.issuer),
    }
}

impl Serialize for Spared {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn as_texts<S: Serializer>(gaps: &[Gap], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(gaps.iter().map(Gap::to_string))
}
