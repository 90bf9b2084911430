//! What to suggest when something is denied.

use super::effective::EffectivePolicy;
use crate::{
    arm::matches,
    grants::{Label, Offer},
};

/// The allowed grant that is most like the denied one, in words.
pub fn nearest_grant(policy: &EffectivePolicy, denied: &Label) -> Option<String> {
    let by_rule = policy.rules().offers().map(|offer| (offer, None));
    let by_template = (policy.templates()).flat_map(|template| {
        template
            .offers()
            .map(|offer| (offer, Some(template.object.name())))
    });
    let offers = by_rule.chain(by_template);
    let (_, label, template) = offers
        .filter(|(offer, _)| offer.names == denied.names)
        .filter_map(|(offer, template)| {
            let (score, label) = best_of(&offer, denied)?;
            Some((score, label, template))
        })
        .max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(match template {
        Some(template) => format!("{label}, by template {template}"),
        None => label.to_string(),
    })
}

/// The allowed template whose name is most like this one.
pub fn nearest_template<'p>(policy: &'p EffectivePolicy, name: &str) -> Option<&'p str> {
    let names = policy.templates().map(|template| template.object.name());
    Some(best(names, |other| strsim::jaro_winkler(other, name))?.1)
}

fn best_of(offer: &Offer, denied: &Label) -> Option<(f64, Label)> {
    let (name, target) = (denied.name.to_lowercase(), denied.target.to_lowercase());
    let roles = offer.roles.iter().map(String::as_str);
    let by_role = best(roles, |role| {
        strsim::sorensen_dice(&role.to_lowercase(), &name)
    });
    let (by_role, role) = by_role.unwrap_or_default();
    let targets = offer.targets.iter().map(String::as_str);
    let (by_target, at) = best(targets, |at| overlap(&at.to_lowercase(), &target))?;
    Some((by_role + by_target, offer.names.label(role, at)))
}

/// The share of the pattern's segments that the target has too.
fn overlap(pattern: &str, target: &str) -> f64 {
    let mut theirs = target.split('/');
    let (mut same, mut all) = (0.0, 0.0);
    for glob in pattern.split('/') {
        let fits = |segment| glob.contains("$(") || matches(glob, segment);
        same += f64::from(theirs.next().is_some_and(fits));
        all += 1.0;
    }
    same / all
}

fn best<'t>(
    texts: impl Iterator<Item = &'t str>,
    score: impl Fn(&str) -> f64,
) -> Option<(f64, &'t str)> {
    let scored = texts.map(|text| (score(text), text));
    scored.max_by(|a, b| a.0.total_cmp(&b.0))
}
