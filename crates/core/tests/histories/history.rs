//! What can happen, and how often. A history prints as the Rust that `scenarios` holds.

use azbind_api::binding::{AccountMode, DeletionPolicy};
use proptest::{
    collection::vec,
    prelude::{Just, Strategy, any, prop_oneof},
    sample::select,
};

use crate::spec::{
    Account, BindingKey, BindingName, ClusterId, IdentityChoice, Restriction, Role, Spec,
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
    Wait(u64),
    /// A pass, in which the fault strikes after this many writes.
    Reconcile(BindingKey, Fault, usize),
    /// Passes and delays until nothing more happens. Pods stay as they are.
    Settle,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Create,
    AddRole(Role, Option<&'static str>),
    DropRole(Role),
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
}

#[derive(Clone, Copy, Debug)]
pub enum ExternalChange {
    DeleteIdentity,
    StripTags,
    EditTags,
    DeleteCredential,
    EditCredential,
    AddCredential(BindingKey, Account),
    DeleteAssignment,
    WipeDescription,
    EditCondition,
    AddAssignment(Role),
    DeleteObject(ClusterId),
    EditClientId(ClusterId),
    /// Helm applies the account, whether or not it exists.
    InstallAccount(BindingKey, Account),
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

/// Most changes are followed by a pass that something disturbs, since that is where bugs live.
pub fn histories() -> impl Strategy<Value = Vec<Event>> {
    let episode = (binding_key(), any::<bool>()).prop_flat_map(|(owner, settles)| {
        let rest = if settles {
            Event::Settle
        } else {
            Event::Wait(40)
        };
        (
            change(owner),
            pass(owner),
            pass(owner),
            prop_oneof![Just(rest), change(owner)],
        )
            .prop_map(|(a, b, c, d)| [a, b, c, d])
    });
    let episode = prop_oneof![6 => episode, 1 => binding_key().prop_flat_map(status_loss)];
    (opening(), vec(episode, 1..6))
        .prop_map(|(opening, episodes)| [opening, episodes.concat()].concat())
}

/// Status is lost in the middle of a change, and may take the way back with it.
fn status_loss(owner: BindingKey) -> impl Strategy<Value = [Event; 4]> {
    let apply_external =
        (external_change(owner), 0..4_usize).prop_map(|(what, nth)| Event::External(what, nth));
    (
        edit(),
        pass(owner),
        prop_oneof![apply_external, change(owner)],
    )
        .prop_map(move |(edit, pass, then)| {
            [
                Event::Apply(owner, edit),
                pass,
                Event::LoseStatus(owner),
                then,
            ]
        })
}

/// Chance alone would seldom make two bindings share anything, or keep Azure lagging.
fn opening() -> impl Strategy<Value = Vec<Event>> {
    let shared = Edit::UseIdentity(IdentityChoice::Shared);
    let trust = |account| Edit::AddAccount(account, AccountMode::Manage);
    let common = vec![
        vec![Edit::Create],
        vec![
            Edit::AddRole(Role::ReadHub, None),
            Edit::ConfigMap(Some("ids")),
        ],
        vec![Edit::OnDeletion(DeletionPolicy::RetainIdentity)],
        vec![shared, trust(Account::Web)],
        vec![shared, trust(Account::Keda)],
    ];
    let timing = (any::<(bool, bool)>(), proptest::bool::weighted(0.7));
    (select(common), binding_key(), timing).prop_map(
        |(edits, second, ((reads, lists), settles))| {
            let apply = |owner| edits.iter().map(move |&edit| Event::Apply(owner, edit));
            ([Event::Lag(reads, lists)].into_iter())
                .chain(
                    [BindingKey(ClusterId::Blue, BindingName::App), second]
                        .into_iter()
                        .flat_map(apply),
                )
                .chain(settles.then_some(Event::Settle))
                .collect()
        },
    )
}

fn change(owner: BindingKey) -> impl Strategy<Value = Event> {
    let restriction = prop_oneof![
        role().prop_map(Restriction::OfRole),
        select(&[
            Restriction::Nothing,
            Restriction::SharedIdentity,
            Restriction::ForeignAccount,
            Restriction::Everything
        ]),
    ];
    prop_oneof![
        14 => edit().prop_map(move |edit| Event::Apply(owner, edit)),
        3 => Just(Event::Remove(owner)),
        1 => Just(Event::Rename(owner.0)),
        3 => (restriction, any::<bool>()).prop_map(move |(restriction, revokes)| Event::SetPolicy(owner.0, restriction, revokes)),
        7 => (external_change(owner), 0..4_usize).prop_map(|(what, nth)| Event::External(what, nth)),
        1 => select(&[None, Some("dns"), Some("default")]).prop_map(Event::Lock),
        2 => any::<(bool, bool)>().prop_map(|(reads, lists)| Event::Lag(reads, lists)),
        2 => Just(Event::LoseStatus(owner)),
        2 => Just(Event::RollPods(owner.0)),
        1 => select(&[20, 400]).prop_map(Event::Wait),
    ]
}

fn pass(owner: BindingKey) -> impl Strategy<Value = Event> {
    use Fault::{Crash, Pause, ReadFails, Refused, ReplyLost, Undisturbed};
    let fault = select(&[Undisturbed, Refused, ReplyLost, ReadFails, Crash, Pause]);
    (fault, 0..6_usize).prop_map(move |(fault, after)| Event::Reconcile(owner, fault, after))
}

fn edit() -> impl Strategy<Value = Edit> {
    use AccountMode::{Annotate, FederateOnly, Manage};
    use DeletionPolicy::{Delete, Orphan, RetainIdentity};
    prop_oneof![
        1 => Just(Edit::Create),
        3 => (role(), select(&[None, None, Some("narrow")])).prop_map(|(r, c)| Edit::AddRole(r, c)),
        2 => role().prop_map(Edit::DropRole),
        1 => any::<bool>().prop_map(Edit::Typo),
        3 => (account(), select(&[Manage, Annotate, FederateOnly])).prop_map(|(a, m)| Edit::AddAccount(a, m)),
        1 => account().prop_map(Edit::DropAccount),
        6 => select(&[IdentityChoice::Derived, IdentityChoice::Named, IdentityChoice::Shared]).prop_map(Edit::UseIdentity),
        1 => select(&["default", "second"]).prop_map(Edit::UseProfile),
        1 => select(&[None, Some("red"), Some("gold")]).prop_map(Edit::Tag),
        2 => select(&[None, Some("ids"), Some("azure")]).prop_map(Edit::ConfigMap),
        1 => select(&[Delete, RetainIdentity, Orphan]).prop_map(Edit::OnDeletion),
        1 => any::<bool>().prop_map(Edit::Suspend),
    ]
}

fn external_change(owner: BindingKey) -> impl Strategy<Value = ExternalChange> {
    let plain = vec![
        ExternalChange::DeleteIdentity,
        ExternalChange::DeleteIdentity,
        ExternalChange::StripTags,
        ExternalChange::EditTags,
        ExternalChange::DeleteCredential,
        ExternalChange::EditCredential,
        ExternalChange::DeleteAssignment,
        ExternalChange::WipeDescription,
        ExternalChange::EditCondition,
        ExternalChange::DeleteObject(owner.0),
        ExternalChange::EditClientId(owner.0),
    ];
    prop_oneof![
        11 => select(plain),
        1 => account().prop_map(move |account| ExternalChange::AddCredential(owner, account)),
        2 => role().prop_map(ExternalChange::AddAssignment),
        1 => account().prop_map(move |account| ExternalChange::InstallAccount(owner, account)),
    ]
}

fn binding_key() -> impl Strategy<Value = BindingKey> {
    prop_oneof![
        8 => Just(BindingKey(ClusterId::Blue, BindingName::App)),
        3 => Just(BindingKey(ClusterId::Green, BindingName::App)),
        2 => Just(BindingKey(ClusterId::Blue, BindingName::Next)),
        1 => Just(BindingKey(ClusterId::Blue, BindingName::Other)),
    ]
}

fn role() -> impl Strategy<Value = Role> {
    select(&Role::ALL)
}

fn account() -> impl Strategy<Value = Account> {
    select(&[Account::Web, Account::Worker, Account::Keda])
}
