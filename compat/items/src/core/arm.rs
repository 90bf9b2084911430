use azbind_core::arm::{
    AssignmentId, ClientId, Context, IdentityId, ParseError, PrincipalId, RoleId, RoleRef, Scope,
    ScopePattern, SubscriptionId, TenantId,
};

use crate::traits::*;

shape!(AssignmentId { name, scope });
implements!(AssignmentId: Clone + Debug + Ord + Hash + Display + FromStr);
shape!(ClientId(_));
implements!(ClientId: Copy + Debug + Ord + Hash);
implements!(IdentityId: Clone + Debug + Ord + Hash + Display + FromStr);
members!(IdentityId: new, scope, subscription, group_name, name);
shape!(PrincipalId(_));
implements!(PrincipalId: Copy + Debug + Ord + Hash);
shape!(RoleId(_));
implements!(RoleId: Copy + Debug + Ord + Hash);
shape!(SubscriptionId(_));
implements!(SubscriptionId: Copy + Debug + Ord + Hash);
shape!(TenantId(_));
implements!(TenantId: Copy + Debug + Ord + Hash);
shape!(Context {
    subscription,
    namespace,
    variables
});
implements!(Context: Copy + Debug);
shape! {
    ParseError::Url
    | ParseError::UnknownVariable(_)
    | ParseError::Character(_)
    | ParseError::Segment
    | ParseError::Guid(_)
    | ParseError::Shape
    | ParseError::NotAnIdentity
    | ParseError::NotAnAssignment
    | ParseError::NotARole
    | _
}
implements!(ParseError: Clone + Eq + Error);
implements!(ScopePattern: Clone + Debug + Eq);
members!(ScopePattern: resolve, covers, names, root, subscription);
shape!(RoleRef::Id(_) | RoleRef::Name(_));
implements!(RoleRef: Clone + Debug + Eq + Display + FromStr);
implements!(Scope: Clone + Debug + Ord + Hash + Display + FromStr);
members! {
    Scope: resolve, of_subscription, of_group, as_str, segments, subscription, group_name,
        group, is_within, contains
}
