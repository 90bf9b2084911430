//! What it takes for a binding to hold a grant, given what Azure has under its id.

use super::held::{Grant, Held};
use crate::{
    arm::PrincipalId,
    marks::{Claim, Claims},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    /// It is there with the binding's claim, and these others.
    InPlace {
        shared_with: Claims,
    },
    Write(Change),
    Conflict(Conflict),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub held: Held,
    /// False when the write only adds a claim.
    pub changes_access: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    /// Another binding holds it on other terms.
    OtherTerms(Claim),
    TooManyClaims,
}

/// The terms of a shared grant change only if all its other holders are among the `agreeing`.
pub(crate) fn decide(
    wanted: &Grant,
    principal: PrincipalId,
    claim: &Claim,
    found: Option<&Held>,
    agreeing: &Claims,
) -> Decision {
    let others = found.map_or_else(Claims::default, |held| {
        held.claims().without(|other| other == claim)
    });
    let changes_access = found.is_none_or(|held| held.grant() != *wanted);
    if !changes_access && found.is_some_and(|held| held.claims().contains(claim)) {
        return Decision::InPlace {
            shared_with: others,
        };
    }
    if changes_access && let Some(other) = others.iter().find(|c| !agreeing.contains(c)) {
        return Decision::Conflict(Conflict::OtherTerms(other.clone()));
    }
    let claims = others.with(claim.clone());
    if !claims.fits_in_a_description() {
        return Decision::Conflict(Conflict::TooManyClaims);
    }
    Decision::Write(Change {
        held: match found {
            Some(held) => held.with_claims(claims).with_terms(wanted),
            None => wanted.held_by(principal, claims),
        },
        changes_access,
    })
}
