//! Replaced identities: kept while pods may need them, then cleaned up.

use super::{
    authorize::Authorized, cleanup::clean_up, context::Context, grants, publish, trust,
    writer::Writer,
};
use crate::{
    azure::Identity,
    blocked::{Progress, all},
    bound::BoundIdentity,
    grants::{Entry, GrantKey},
    inventory::{Inventory, Record},
    observed::after,
    request::output_keys,
};

#[derive(Default)]
pub(super) struct Retired {
    /// For each identity that is still kept, a clause that says why.
    pub kept: Vec<String>,
    pub results: Vec<Progress>,
}

/// Works on every recorded identity but the target.
pub(super) fn replaced(
    cx: &Context,
    writer: &mut Writer,
    inventory: &mut Inventory,
    authorized: &Authorized,
    successor: &Identity,
) -> Retired {
    let is_replaced = inventory.published.is(successor);
    let records = &mut inventory.identities;
    let mut retired = Retired::default();
    for old in cx.bind_all(records) {
        let result = old.and_then(|old| {
            if old.id == authorized.target.id {
                return Ok(());
            }
            let record = records.upsert(&old);
            let Some(why) = reason_to_keep(cx, record, &old, is_replaced)? else {
                return clean_up(cx, writer, records, &old);
            };
            retired
                .kept
                .push(format!("{} is kept {why}", old.id.name()));
            trim(cx, writer, record, &old, authorized)
        });
        retired.results.push(result);
    }
    retired
}

fn reason_to_keep(
    cx: &Context,
    record: &mut Record,
    old: &BoundIdentity,
    is_replaced: bool,
) -> Progress<Option<&'static str>> {
    // One that was never seen in Azure was never published.
    let Some(client_id) = record.client_id else {
        return Ok(None);
    };
    if !is_replaced && record.retiring_since.is_none() {
        return Ok(Some("until the new one is published"));
    }
    let since = *record
        .retiring_since
        .get_or_insert(cx.timers.now_in_microseconds());
    let retire_after = old.profile.spec.retire_after.get();
    if !cx.timers.has_elapsed(since, retire_after) {
        return Ok(Some("until the profile's retireAfter has passed"));
    }

    let outputs = output_keys(cx.binding);
    all(outputs.iter().map(|key| cx.observer.object(key).map(drop)))?;
    let mut shown = outputs
        .iter()
        .filter_map(|key| publish::shown_client_id(&cx.observer, key));
    if shown.any(|shown| shown == client_id.to_string()) {
        return Ok(Some("while an account still shows its client id"));
    }
    let usage = cx.observer.usage()?;
    if usage.carried.contains_key(&client_id) || usage.reads_old_config || usage.starting {
        cx.timers.poll_pods(after(since, retire_after));
        return Ok(Some("until every pod has moved on and is ready"));
    }
    Ok(None)
}

/// Takes from a kept identity what has left the spec.
fn trim(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    old: &BoundIdentity,
    authorized: &Authorized,
) -> Progress {
    let identity = cx.observer.identity(old, record.principal)?;
    let accounts = &authorized.desired.accounts;
    let distrusted = match identity {
        Some(_) => trust::prune(cx, writer, record, old, |account| {
            accounts.contains(account)
        }),
        None => Ok(()),
    };
    let Some(wanted) = authorized.wanted_keys() else {
        return distrusted;
    };

    // Under the old identity's own profile, a relative scope or a variable may mean another place.
    let entries = Entry::parse_all(
        &cx.binding.spec,
        &old.profile.context(cx.binding.namespace()),
    );
    let as_before: Vec<_> = (wanted.iter().zip(&entries))
        .filter_map(|(key, entry)| Some(key.with_target_of(entry.parsed.as_ref().ok()?)))
        .collect();
    let keep = |key: &GrantKey| wanted.contains(key) || as_before.contains(key);

    let principal = identity.map(|identity| identity.principal_id);
    grants::list(cx, record, old, principal, [])?;
    let revoked = grants::revoke_except(cx, writer, record, old, principal, keep);
    all([revoked, distrusted])
}
