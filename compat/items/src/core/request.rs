use azbind_core::request::{Request, RoleRequest, SpecError};

use crate::traits::*;

shape!(Request {
    identity,
    existing,
    tags,
    accounts,
    roles
});
implements!(Request: Clone + Debug);
members!(Request: new, scopes);
shape!(RoleRequest {
    role,
    scope,
    condition
});
implements!(RoleRequest: Clone + Debug);
shape!(SpecError { field, problem });
implements!(SpecError: Clone + Eq + Error);
