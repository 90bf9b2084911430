//! Changes the tags that record what nothing else in Azure shows: the entries of the ledger, and
//! those of an adoption. A write replaces every tag, so it must not rest on a read that lags.

use super::{context::Context, tags, writer::Writer};
use crate::{
    azure::{self, Tags},
    blocked::{Access, Blocked, Progress, Reason},
    bound::BoundIdentity,
    grants::LedgerFull,
    step::Event,
};

/// Succeeds once the identity's tags show the change. `what` is what the change records.
pub(super) fn edit(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    what: &str,
    event: Option<Event>,
    edit: impl Fn(&Tags) -> Result<Tags, LedgerFull>,
) -> Progress {
    let seen = cx.observer.fresh_identity(bound)?;
    let identity = seen.value().ok_or_else(Blocked::unexpected_response)?;
    let shows_it = |tags: &Tags| edit(tags).is_ok_and(|edited| edited == *tags);
    tags::wait_for_uncertain_tags(cx, bound)?;
    if shows_it(&identity.tags) {
        return Ok(());
    }
    match cx.observer.history().tag_writes(&bound.id).next() {
        Some((tags, Err(failure))) => {
            let (id, tags) = (bound.id.clone(), tags.clone());
            let write = azure::Write::SetTags { id, tags };
            let role = write.needed_role();
            return Err(Blocked::azure_failed(Access::Write, write, role, failure));
        }
        Some((tags, Ok(_))) if shows_it(tags) => return Err(not_stored(bound)),
        _ => {}
    }
    let so_far = writer.planned_ledger(&bound.id).unwrap_or(&identity.tags);
    let edited = edit(so_far).or_else(|_| edit(&tags::without_issuer_tag(so_far)));
    let mut tags = edited.map_err(|why| full(bound, what, &why))?;
    tags::take_over_issuer_tag(&mut tags, bound);
    Err(writer.plan_ledger(bound.profile, &seen, tags, event))
}

fn full(bound: &BoundIdentity, what: &str, why: &LedgerFull) -> Blocked {
    let name = bound.id.name();
    let cause = format!("there is no room to record {what} on identity {name}, since {why}");
    Blocked::stalled(Reason::LedgerFull, cause).polled().remedy(match why {
        LedgerFull::Tags => {
            "free a tag for each such grant: remove some from spec.identity.tags, the profile's \
             tags or the identity itself, or drop a group, Cosmos DB role, vault or app role"
        }
        LedgerFull::Value(_) => {
            "use shorter names, or add the clusters that are gone to the profile's retiredIssuers"
        }
    })
}

fn not_stored(bound: &BoundIdentity) -> Blocked {
    let cause = format!(
        "Azure did not store the tags of identity {} as sent",
        bound.id.name()
    );
    let remedy = "exempt the tags that begin with azbind- from the Azure Policy that changes them";
    Blocked::stalled(Reason::TagConflict, cause)
        .remedy(remedy)
        .polled()
}
