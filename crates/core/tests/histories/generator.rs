//! How often each thing happens in a random history.

use azbind_api::v1alpha1::{AccountMode, DeletionPolicy};
use proptest::{
    collection::vec,
    prelude::{Just, Strategy, any, prop_oneof},
    sample::select,
};

use crate::{
    access::Access,
    history::{Edit, Event, ExternalChange, Fault},
    spec::{
        Account, BindingKey, BindingName, ClusterId, Condition, IdentityChoice, Restriction, Role,
    },
};

const APP: BindingKey = BindingKey(ClusterId::Blue, BindingName::App);

pub fn histories() -> impl Strategy<Value = Vec<Event>> {
    let episodes = |together, sibling| {
        let episode = prop_oneof![
            24 => binding_key().prop_flat_map(disturbed_change),
            4 => binding_key().prop_flat_map(status_loss),
            1 => binding_key().prop_flat_map(renames),
            2 => binding_key().prop_flat_map(withdrawal),
            4 => binding_key().prop_flat_map(second_thoughts),
            together => joint_change(sibling),
        ];
        vec(episode, 1..6).prop_map(|episodes| episodes.concat())
    };
    let siblings = select(&[BindingName::Next, BindingName::Other]).prop_flat_map(move |name| {
        let sibling = BindingKey(ClusterId::Blue, name);
        let shared = vec![vec![Edit::UseIdentity(IdentityChoice::Shared)]];
        (opening(shared, sibling), episodes(24, sibling))
    });
    let any_two = binding_key()
        .prop_flat_map(move |second| (opening(common_edits(), second), episodes(3, second)));
    prop_oneof![4 => any_two, 1 => siblings].prop_map(|(opening, rest)| [opening, rest].concat())
}

/// Any other history, begun with two bindings that reach for Terraform's identity, and with
/// adoptions and hand-backs among its episodes.
pub fn adoptions() -> impl Strategy<Value = Vec<Event>> {
    let adopt = Edit::UseIdentity(IdentityChoice::Legacy(true));
    let edits = common_edits()
        .into_iter()
        .map(|edits| [edits, vec![adopt]].concat());
    let edits = Vec::from_iter(edits);
    let turn = |owner| {
        let change = prop_oneof![
            6 => any::<bool>().prop_map(move |adopts| Event::Apply(owner, Edit::UseIdentity(IdentityChoice::Legacy(adopts)))),
            2 => Just(Event::External(ExternalChange::TerraformApply, 0)),
            1 => any::<bool>().prop_map(move |revokes| Event::SetPolicy(owner.0, Restriction::Adoption, revokes)),
            1 => Just(Event::LoseStatus(owner)),
        ];
        (change, pass(owner), rest(), pass(owner)).prop_map(|(a, b, c, d)| vec![a, b, c, d])
    };
    let history = move |second| {
        let episode = prop_oneof![
            4 => select(vec![APP, second]).prop_flat_map(turn),
            3 => select(vec![APP, second]).prop_flat_map(disturbed_change),
            1 => select(vec![APP, second]).prop_flat_map(status_loss),
            1 => joint_change(second),
        ];
        let race = vec(select(vec![APP, second]).prop_flat_map(pass), 0..3);
        (opening(edits.clone(), second), race, vec(episode, 1..5))
    };
    binding_key()
        .prop_flat_map(history)
        .prop_map(|(opening, race, episodes)| {
            let made = Event::External(ExternalChange::TerraformApply, 0);
            [vec![made], opening, race, episodes.concat()].concat()
        })
}

/// Any other history, and then a quarantine in the middle of a pass. The tenant resists it, and
/// goes on trying after it has been lifted.
pub fn quarantines() -> impl Strategy<Value = Vec<Event>> {
    let tenant = || {
        let owner = select(vec![
            APP,
            APP,
            BindingKey(ClusterId::Blue, BindingName::Next),
        ]);
        owner.prop_flat_map(|owner| {
            let change = prop_oneof![
                8 => edit().prop_map(move |edit| Event::Apply(owner, edit)),
                2 => Just(Event::Apply(owner, Edit::Suspend(true))),
                2 => Just(Event::Apply(owner, Edit::OnDeletion(DeletionPolicy::Orphan))),
                4 => select(vec![Event::Remove(owner), Event::ForceOut(owner)]),
                2 => select(vec![Event::LoseStatus(owner), Event::Rename(owner.0)]),
            ];
            (change, pass(owner), rest()).prop_map(|(a, b, c)| vec![a, b, c])
        })
    };
    let round = || {
        use Fault::{Crash, ReadFails, Refused, ReplyLost, Undisturbed};
        let fault = select(&[Undisturbed, Refused, ReplyLost, ReadFails, Crash]);
        (fault, 0..8_usize).prop_map(|(fault, after)| vec![Event::Cut(fault, after)])
    };
    let before = prop_oneof![3 => histories(), 1 => adoptions()];
    let start = (edit(), 0..4_usize, any::<bool>()).prop_map(|(edit, after, is_whole)| {
        vec![
            Event::Apply(APP, edit),
            Event::Reconcile(APP, Fault::Pause, after),
            Event::Quarantine(is_whole),
        ]
    });
    let during = vec(prop_oneof![tenant(), round()], 0..6);
    (before, start, during, vec(tenant(), 0..3)).prop_map(|(before, start, during, after)| {
        [
            before,
            start,
            during.concat(),
            vec![Event::Lift],
            after.concat(),
        ]
        .concat()
    })
}

/// Most changes are followed by a pass that something disturbs, since that is where bugs live.
fn disturbed_change(owner: BindingKey) -> impl Strategy<Value = Vec<Event>> {
    let then = prop_oneof![rest(), change(owner)];
    (change(owner), pass(owner), pass(owner), then).prop_map(|(a, b, c, d)| vec![a, b, c, d])
}

/// Status is lost in the middle of a change, and may take the way back with it.
fn status_loss(owner: BindingKey) -> impl Strategy<Value = Vec<Event>> {
    let then = prop_oneof![external(owner), change(owner)];
    (edit(), pass(owner), then).prop_map(move |(edit, pass, then)| {
        vec![
            Event::Apply(owner, edit),
            pass,
            Event::LoseStatus(owner),
            then,
        ]
    })
}

/// A change runs its course, and then a role leaves the policy, and perhaps the spec too.
fn withdrawal(owner: BindingKey) -> impl Strategy<Value = Vec<Event>> {
    let second = select(&[Edit::Create, Edit::DropRole(Role::ReadDns)]);
    (edit(), second, any::<bool>()).prop_map(move |(first, second, revokes)| {
        vec![
            Event::Apply(owner, first),
            Event::Settle,
            Event::RollPods(owner.0),
            Event::Settle,
            Event::Apply(owner, second),
            Event::SetPolicy(owner.0, Restriction::OfRole(Role::ReadDns), revokes),
        ]
    })
}

/// A grant of the ledger is asked for, and dropped or given by hand while its passes are disturbed.
fn second_thoughts(owner: BindingKey) -> impl Strategy<Value = Vec<Event>> {
    (access(), any::<bool>(), vec(pass(owner), 3), 0..4_usize).prop_map(
        move |(access, is_given, passes, nth)| {
            let by_hand =
                is_given.then_some(Event::External(ExternalChange::GiveAccess(access), nth));
            let [add, drop] =
                [Edit::AddAccess(access), Edit::DropAccess(access)].map(|e| Event::Apply(owner, e));
            by_hand
                .into_iter()
                .chain([add, passes[0], passes[1], drop, passes[2]])
                .collect()
        },
    )
}

/// Two bindings change alike in one apply, and their passes follow each other within the lag.
fn joint_change(second: BindingKey) -> impl Strategy<Value = Vec<Event>> {
    let edit_or_removal = prop_oneof![
        2 => Just(None),
        2 => edit().prop_map(Some),
        2 => condition().prop_map(|condition| Some(Edit::AddRole(Role::ReadDns, condition))),
        1 => Just(Some(Edit::UseIdentity(IdentityChoice::Shared))),
    ];
    let passes = (pass(APP), pass(second), pass(APP));
    (edit_or_removal, passes, rest()).prop_map(move |(edit, (a, b, c), rest)| {
        let change = |owner| edit.map_or(Event::Remove(owner), |edit| Event::Apply(owner, edit));
        vec![change(APP), change(second), a, b, c, rest]
    })
}

/// One new name after another, with or without the time for each identity to be published.
fn renames(owner: BindingKey) -> impl Strategy<Value = Vec<Event>> {
    let rename = (
        pass(owner),
        select(&[0, 70, 70]),
        proptest::bool::weighted(0.7),
    );
    vec(rename, 2..7).prop_map(move |renames| {
        let events = (1..).zip(renames).flat_map(|(n, (pass, seconds, pods))| {
            let name = Event::Apply(owner, Edit::UseIdentity(IdentityChoice::Named(n)));
            let again = Event::Reconcile(owner, Fault::Undisturbed, 0);
            [name, pass, Event::Wait(seconds), again]
                .into_iter()
                .chain(pods.then_some(Event::StartPods(owner.0)))
        });
        events.collect()
    })
}

fn rest() -> impl Strategy<Value = Event> {
    select(&[Event::Settle, Event::Wait(40)])
}

/// Chance alone would seldom make two bindings share anything, or keep Azure lagging.
fn opening(choices: Vec<Vec<Edit>>, second: BindingKey) -> impl Strategy<Value = Vec<Event>> {
    let timing = (any::<(bool, bool)>(), proptest::bool::weighted(0.7));
    let lasting = proptest::option::weighted(0.2, lasting_change());
    (select(choices), timing, lasting).prop_map(
        move |(edits, ((reads, lists), settles), lasting)| {
            let apply = |owner| edits.iter().map(move |&edit| Event::Apply(owner, edit));
            ([Event::Lag(reads, lists)].into_iter())
                .chain([APP, second].into_iter().flat_map(apply))
                .chain(settles.then_some(Event::Settle))
                .chain(lasting.map(|what| Event::External(what, 0)))
                .collect()
        },
    )
}

fn common_edits() -> Vec<Vec<Edit>> {
    let shared = Edit::UseIdentity(IdentityChoice::Shared);
    let trust = |account| Edit::AddAccount(account, AccountMode::Manage);
    vec![
        vec![Edit::Create],
        vec![
            Edit::AddRole(Role::ReadHub, None),
            Edit::ConfigMap(Some("ids")),
        ],
        vec![
            Edit::AddRole(Role::WriteZone, Some(Condition::Lower)),
            Edit::Tag(Some("red")),
        ],
        Access::ALL.map(Edit::AddAccess).into(),
        [Access::Membership, Access::GetSecrets]
            .map(Edit::AddAccess)
            .into(),
        [Access::AppRole, Access::WriteOrders]
            .map(Edit::AddAccess)
            .into(),
        vec![
            Edit::AddAccess(Access::Membership),
            Edit::AddAccess(Access::ListSecrets),
            Edit::OnDeletion(DeletionPolicy::RetainIdentity),
        ],
        vec![Edit::OnDeletion(DeletionPolicy::RetainIdentity)],
        vec![Edit::OnDeletion(DeletionPolicy::Orphan)],
        vec![shared, trust(Account::Web)],
        vec![shared, trust(Account::Keda)],
    ]
}

fn change(owner: BindingKey) -> impl Strategy<Value = Event> {
    let restriction = prop_oneof![
        role().prop_map(Restriction::OfRole),
        access().prop_map(Restriction::OfAccess),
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
        8 => external(owner),
        1 => select(&[None, Some("dns"), Some("default")]).prop_map(Event::Lock),
        2 => any::<(bool, bool)>().prop_map(|(reads, lists)| Event::Lag(reads, lists)),
        2 => Just(Event::LoseStatus(owner)),
        2 => select(vec![Event::RollPods(owner.0), Event::StartPods(owner.0)]),
        1 => select(&[20, 400]).prop_map(Event::Wait),
    ]
}

fn pass(owner: BindingKey) -> impl Strategy<Value = Event> {
    use Fault::{BrokenOff, Crash, Pause, ReadFails, Refused, ReplyLost, Undisturbed};
    let fault = select(&[
        Undisturbed,
        Refused,
        ReplyLost,
        ReadFails,
        Crash,
        Pause,
        BrokenOff,
    ]);
    (fault, 0..6_usize).prop_map(move |(fault, after)| Event::Reconcile(owner, fault, after))
}

fn edit() -> impl Strategy<Value = Edit> {
    use AccountMode::{Annotate, FederateOnly, Manage};
    use DeletionPolicy::{Delete, Orphan, RetainIdentity};
    prop_oneof![
        1 => Just(Edit::Create),
        3 => (role(), condition()).prop_map(|(r, c)| Edit::AddRole(r, c)),
        2 => role().prop_map(Edit::DropRole),
        4 => access().prop_map(Edit::AddAccess),
        3 => access().prop_map(Edit::DropAccess),
        1 => any::<bool>().prop_map(Edit::Typo),
        3 => (account(), select(&[Manage, Annotate, FederateOnly])).prop_map(|(a, m)| Edit::AddAccount(a, m)),
        1 => account().prop_map(Edit::DropAccount),
        6 => select(&[IdentityChoice::Derived, IdentityChoice::Named(0), IdentityChoice::Shared]).prop_map(Edit::UseIdentity),
        1 => select(&["default", "second"]).prop_map(Edit::UseProfile),
        1 => select(&[None, Some("red"), Some("gold")]).prop_map(Edit::Tag),
        2 => select(&[None, Some("ids"), Some("azure")]).prop_map(Edit::ConfigMap),
        1 => select(&[Delete, RetainIdentity, Orphan]).prop_map(Edit::OnDeletion),
        1 => any::<bool>().prop_map(Edit::Suspend),
    ]
}

fn external(owner: BindingKey) -> impl Strategy<Value = Event> {
    let plain = vec![
        ExternalChange::DeleteIdentity,
        ExternalChange::DeleteIdentity,
        ExternalChange::StripTags,
        ExternalChange::EditTags,
        ExternalChange::DeleteCredential,
        ExternalChange::EditCredential,
        ExternalChange::TrustPipeline,
        ExternalChange::DeleteAssignment,
        ExternalChange::WipeDescription,
        ExternalChange::EditCondition,
        ExternalChange::TakeAccess,
        ExternalChange::RewriteVault,
        ExternalChange::DeleteObject(owner.0),
        ExternalChange::EditClientId(owner.0),
    ];
    let what = prop_oneof![
        14 => select(plain),
        2 => access().prop_map(ExternalChange::GiveAccess),
        1 => lasting_change(),
        1 => account().prop_map(move |account| ExternalChange::AddCredential(owner, account)),
        2 => role().prop_map(ExternalChange::AddAssignment),
        1 => account().prop_map(move |account| ExternalChange::InstallAccount(owner, account)),
    ];
    (what, 0..4_usize).prop_map(|(what, nth)| Event::External(what, nth))
}

fn lasting_change() -> impl Strategy<Value = ExternalChange> {
    prop_oneof![
        role().prop_map(ExternalChange::RenameRole),
        Just(ExternalChange::EnforceTag),
        Just(ExternalChange::ReformatConditions),
        Just(ExternalChange::FailSpareSubscription),
    ]
}

fn condition() -> impl Strategy<Value = Option<Condition>> {
    select(&[None, None, Some(Condition::Lower), Some(Condition::Upper)])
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

fn access() -> impl Strategy<Value = Access> {
    select(&Access::ALL)
}

fn account() -> impl Strategy<Value = Account> {
    select(&[Account::Web, Account::Worker, Account::Keda])
}
