//! What can happen. A history prints as the Rust that `scenarios` holds.

use azbind_api::v1alpha1::{AccountMode, DeletionPolicy};

use crate::{
    access::Access,
    spec::{Account, BindingKey, ClusterId, Condition, IdentityChoice, Restriction, Role, Spec},
};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Creates the binding if it is absent.
    Apply(BindingKey, Edit),
    Remove(BindingKey),
    /// Moves the spec between `App` and `Next` in one apply.
    Rename(ClusterId),
    /// The flag is `onPolicyViolation: Revoke`.
    SetPolicy(ClusterId, Restriction, bool),
    /// Somebody else acts on the nth resource that is fit for it.
    External(ExternalChange, usize),
    Lock(Option<&'static str>),
    /// Whether reads lag, and whether listings do.
    Lag(bool, bool),
    LoseStatus(BindingKey),
    RollPods(ClusterId),
    /// New pods start, and the old ones go on running.
    StartPods(ClusterId),
    Wait(u64),
    /// A pass, in which the fault strikes after this many writes.
    Reconcile(BindingKey, Fault, usize),
    /// Passes and delays until nothing more happens. Pods stay as they are.
    Settle,
    /// Of the blue cluster's `App`, or with the flag of its whole namespace.
    Quarantine(bool),
    /// A round of it, in which the fault strikes after this many calls.
    Cut(Fault, usize),
    /// The binding is deleted, and its finalizer removed.
    ForceOut(BindingKey),
    /// Azure calms down, and the quarantine is deleted once it has come to its verdict.
    Lift,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Create,
    AddRole(Role, Option<Condition>),
    DropRole(Role),
    AddAccess(Access),
    DropAccess(Access),
    Typo(bool),
    AddAccount(Account, AccountMode),
    DropAccount(Account),
    UseIdentity(IdentityChoice),
    UseProfile(&'static str),
    Tag(Option<&'static str>),
    ConfigMap(Option<&'static str>),
    OnDeletion(DeletionPolicy),
    Suspend(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Undisturbed,
    /// The next write fails without taking effect.
    Refused,
    /// The next write takes effect, but its reply is lost.
    ReplyLost,
    /// The next read of Azure fails.
    ReadFails,
    /// The operator dies, and all that it knew with it.
    Crash,
    /// The pass stops before its next write, and goes on after whatever happens next.
    Pause,
    /// The rest of the round fails unsent and the pass ends there, as when a policy changes.
    BrokenOff,
}

#[derive(Clone, Copy, Debug)]
pub enum ExternalChange {
    DeleteIdentity,
    StripTags,
    EditTags,
    DeleteCredential,
    EditCredential,
    AddCredential(BindingKey, Account),
    TrustPipeline,
    DeleteAssignment,
    WipeDescription,
    EditCondition,
    AddAssignment(Role),
    GiveAccess(Access),
    TakeAccess,
    /// A PUT of the vault replaces all its entries.
    RewriteVault,
    DeleteObject(ClusterId),
    EditClientId(ClusterId),
    /// Helm applies the account, whether or not it exists.
    InstallAccount(BindingKey, Account),
    /// Terraform makes the legacy identity, or resets its tags and its assignments' descriptions.
    TerraformApply,
    // These four last to the end of the history, and so do not stop with the faults.
    RenameRole(Role),
    EnforceTag,
    ReformatConditions,
    FailSpareSubscription,
}

impl Edit {
    pub fn apply(self, spec: &mut Spec) {
        match self {
            Self::Create => {}
            Self::AddRole(role, condition) => {
                Self::DropRole(role).apply(spec);
                spec.roles.push((role, condition));
            }
            Self::DropRole(role) => spec.roles.retain(|&(other, _)| other != role),
            Self::AddAccess(access) => _ = spec.access.insert(access),
            Self::DropAccess(access) => _ = spec.access.remove(&access),
            Self::Typo(typo) => spec.typo = typo,
            Self::AddAccount(account, mode) => {
                spec.accounts.retain(|&(other, _)| other != account);
                let is_foreign = account == Account::Keda;
                let mode = if is_foreign {
                    AccountMode::FederateOnly
                } else {
                    mode
                };
                spec.accounts.push((account, mode));
            }
            Self::DropAccount(_) if spec.accounts.len() == 1 => {}
            Self::DropAccount(account) => spec.accounts.retain(|&(other, _)| other != account),
            Self::UseIdentity(choice) => spec.identity = choice,
            Self::UseProfile(name) => spec.profile = name,
            Self::Tag(value) => spec.tag = value,
            Self::ConfigMap(name) => spec.config_map = name,
            Self::OnDeletion(policy) => spec.deletion = policy,
            Self::Suspend(suspend) => spec.suspend = suspend,
        }
    }
}
