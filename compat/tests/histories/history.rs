//! What can happen, and how often. A history prints as the Rust that `scenarios` holds.

use azbind_api::binding::{AccountMode, DeletionPolicy};
use proptest::{
    collection::vec,
    prelude::{Just, Strategy, any, prop_oneof},
    sample::select,
};

use crate::wish::{Account, Ban, Choice, Role, Side, Slot, Who, Wish};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Creates the binding if it is absent.
    Apply(Who, Edit),
    Remove(Who),
    /// Moves the spec between `App` and `Next` in one apply.
    Rename(Side),
    /// The flag is `onPolicyViolation: Revoke`.
    Govern(Side, Ban, bool),
    /// Somebody else acts on the nth resource that is fit for it.
    Meddle(Meddling, usize),
    Lock(Option<&'static str>),
    /// Whether reads lag, and whether listings do.
    Lag(bool, bool),
    LoseStatus(Who),
    RollPods(Side),
    Wait(u64),
    /// A pass, in which the fault strikes after this many writes.
    Reconcile(Who, Fault, usize),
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
    UseIdentity(Choice),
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
pub enum Meddling {
    DeleteIdentity,
    StripTags,
    EditTags,
    DeleteCredential,
    EditCredential,
    AddCredential(Who, Account),
    DeleteAssignment,
    WipeDescription,
    EditCondition,
    AddAssignment(Role),
    DeleteObject(Side),
    EditClientId(Side),
    /// Helm applies the account, whether or not it exists.
    InstallAccount(Who, Account),
}

impl Edit {
    pub fn apply(self, wish: &mut Wish) {
        match self {
            Self::Create => {}
            Self::AddRole(role, condition) => {
                Self::DropRole(role).apply(wish);
                wish.roles.push((role, condition));
            }
            Self::DropRole(role) => wish.roles.retain(|&(other, _)| other != role),
            Self::Typo(typo) => wish.typo = typo,
            Self::AddAccount(account, mode) => {
                wish.accounts.retain(|&(other, _)| other != account);
                let is_foreign = account == Account::Keda;
                let mode = if is_foreign {
                    AccountMode::FederateOnly
                } else {
                    mode
                };
                wish.accounts.push((account, mode));
            }
            Self::DropAccount(_) if wish.accounts.len() == 1 => {}
            Self::DropAccount(account) => wish.accounts.retain(|&(other, _)| other != account),
            Self::UseIdentity(choice) => wish.identity = choice,
            Self::UseProfile(name) => wish.profile = name,
            Self::Tag(value) => wish.tag = value,
            Self::ConfigMap(name) => wish.config_map = name,
            Self::OnDeletion(policy) => wish.deletion = policy,
            Self::Suspend(suspend) => wish.suspend = suspend,
        }
    }
}

/// Most changes are followed by a pass that something disturbs, since that is where bugs live.
pub fn histories() -> impl Strategy<Value = Vec<Event>> {
    let episode = (who(), any::<bool>()).prop_flat_map(|(who, settles)| {
        let rest = if settles {
            Event::Settle
        } else {
            Event::Wait(40)
        };
        (
            change(who),
            pass(who),
            pass(who),
            prop_oneof![Just(rest), change(who)],
        )
            .prop_map(|(a, b, c, d)| [a, b, c, d])
    });
    let episode = prop_oneof![6 => episode, 1 => who().prop_flat_map(amnesia)];
    (opening(), vec(episode, 1..6))
        .prop_map(|(opening, episodes)| [opening, episodes.concat()].concat())
}

/// Status is lost in the middle of a change, and may take the way back with it.
fn amnesia(who: Who) -> impl Strategy<Value = [Event; 4]> {
    let meddle = (meddling(who), 0..4_usize).prop_map(|(what, nth)| Event::Meddle(what, nth));
    (edit(), pass(who), prop_oneof![meddle, change(who)]).prop_map(move |(edit, pass, then)| {
        [Event::Apply(who, edit), pass, Event::LoseStatus(who), then]
    })
}

/// Chance alone would seldom make two bindings share anything, or keep Azure lagging.
fn opening() -> impl Strategy<Value = Vec<Event>> {
    let shared = Edit::UseIdentity(Choice::Shared);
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
    let weather = (any::<(bool, bool)>(), proptest::bool::weighted(0.7));
    (select(common), who(), weather).prop_map(|(edits, second, ((reads, lists), settles))| {
        let apply = |who| edits.iter().map(move |&edit| Event::Apply(who, edit));
        ([Event::Lag(reads, lists)].into_iter())
            .chain(
                [Who(Side::Blue, Slot::App), second]
                    .into_iter()
                    .flat_map(apply),
            )
            .chain(settles.then_some(Event::Settle))
            .collect()
    })
}

fn change(who: Who) -> impl Strategy<Value = Event> {
    let ban = prop_oneof![
        role().prop_map(Ban::OfRole),
        select(&[
            Ban::Nothing,
            Ban::SharedIdentity,
            Ban::ForeignAccount,
            Ban::Everything
        ]),
    ];
    prop_oneof![
        14 => edit().prop_map(move |edit| Event::Apply(who, edit)),
        3 => Just(Event::Remove(who)),
        1 => Just(Event::Rename(who.0)),
        3 => (ban, any::<bool>()).prop_map(move |(ban, revokes)| Event::Govern(who.0, ban, revokes)),
        7 => (meddling(who), 0..4_usize).prop_map(|(what, nth)| Event::Meddle(what, nth)),
        1 => select(&[None, Some("dns"), Some("default")]).prop_map(Event::Lock),
        2 => any::<(bool, bool)>().prop_map(|(reads, lists)| Event::Lag(reads, lists)),
        2 => Just(Event::LoseStatus(who)),
        2 => Just(Event::RollPods(who.0)),
        1 => select(&[20, 400]).prop_map(Event::Wait),
    ]
}

fn pass(who: Who) -> impl Strategy<Value = Event> {
    use Fault::{Crash, Pause, ReadFails, Refused, ReplyLost, Undisturbed};
    let fault = select(&[Undisturbed, Refused, ReplyLost, ReadFails, Crash, Pause]);
    (fault, 0..6_usize).prop_map(move |(fault, after)| Event::Reconcile(who, fault, after))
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
        6 => select(&[Choice::Derived, Choice::Named, Choice::Shared]).prop_map(Edit::UseIdentity),
        1 => select(&["default", "second"]).prop_map(Edit::UseProfile),
        1 => select(&[None, Some("red"), Some("gold")]).prop_map(Edit::Tag),
        2 => select(&[None, Some("ids"), Some("azure")]).prop_map(Edit::ConfigMap),
        1 => select(&[Delete, RetainIdentity, Orphan]).prop_map(Edit::OnDeletion),
        1 => any::<bool>().prop_map(Edit::Suspend),
    ]
}

fn meddling(who: Who) -> impl Strategy<Value = Meddling> {
    let plain = vec![
        Meddling::DeleteIdentity,
        Meddling::DeleteIdentity,
        Meddling::StripTags,
        Meddling::EditTags,
        Meddling::DeleteCredential,
        Meddling::EditCredential,
        Meddling::DeleteAssignment,
        Meddling::WipeDescription,
        Meddling::EditCondition,
        Meddling::DeleteObject(who.0),
        Meddling::EditClientId(who.0),
    ];
    prop_oneof![
        11 => select(plain),
        1 => account().prop_map(move |account| Meddling::AddCredential(who, account)),
        2 => role().prop_map(Meddling::AddAssignment),
        1 => account().prop_map(move |account| Meddling::InstallAccount(who, account)),
    ]
}

fn who() -> impl Strategy<Value = Who> {
    prop_oneof![
        8 => Just(Who(Side::Blue, Slot::App)),
        3 => Just(Who(Side::Green, Slot::App)),
        2 => Just(Who(Side::Blue, Slot::Next)),
        1 => Just(Who(Side::Blue, Slot::Other)),
    ]
}

fn role() -> impl Strategy<Value = Role> {
    select(&Role::ALL)
}

fn account() -> impl Strategy<Value = Account> {
    select(&[Account::Web, Account::Worker, Account::Keda])
}
