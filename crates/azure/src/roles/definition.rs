//! What a role allows on the control plane.

use azbind_core::arm::RoleId;

#[derive(Clone, Debug)]
pub struct RoleDefinition {
    pub id: RoleId,
    pub name: String,
    pub(crate) permissions: Vec<Permission>,
}

#[derive(Clone, Debug)]
pub(crate) struct Permission {
    pub actions: Vec<String>,
    /// Subtracts from this block's actions only.
    pub not_actions: Vec<String>,
}

impl RoleDefinition {
    pub fn allows(&self, action: &str) -> bool {
        let action = action.to_lowercase();
        let any_matches = |patterns: &[String]| {
            (patterns.iter()).any(|pattern| matches(&pattern.trim().to_lowercase(), &action))
        };
        let mut blocks = self.permissions.iter();
        blocks.any(|block| any_matches(&block.actions) && !any_matches(&block.not_actions))
    }
}

/// A `*` stands for any text, slashes included.
fn matches(pattern: &str, action: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern == action;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = (action.strip_prefix(prefix)).and_then(|rest| rest.strip_suffix(suffix));
    let after_middle = between.and_then(|between| {
        (middle.split('*')).try_fold(between, |rest, part| Some(rest.split_once(part)?.1))
    });
    after_middle.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASSIGN: &str = "Microsoft.Authorization/roleAssignments/write";

    #[test]
    fn a_role_allows_what_one_block_grants_and_does_not_take_back() {
        let no_writes = "Microsoft.Authorization/*/Write";
        for (blocks, expected) in [
            (vec![], false),
            (vec![("*", "")], true),
            (vec![("*", no_writes)], false),
            (vec![("*", no_writes), (ASSIGN, "")], true),
            (vec![("*/read", "")], false),
            (vec![("*/write", "")], true),
            (vec![("microsoft.authorization/*", "")], true),
            (vec![("Microsoft.Authorization/*/read", "")], false),
            (vec![("Microsoft.*/role*/write", "")], true),
            (vec![("Microsoft.*/locks*/write", "")], false),
            (vec![("Microsoft.Authorization/roleAssignments", "")], false),
        ] {
            let permissions = blocks.iter().map(|&(action, not_action)| Permission {
                actions: vec![action.into()],
                not_actions: vec![not_action.into()],
            });
            let role = RoleDefinition {
                id: RoleId(uuid::Uuid::nil()),
                name: String::new(),
                permissions: permissions.collect(),
            };
            assert_eq!(role.allows(ASSIGN), expected, "{blocks:?}");
        }
    }
}
