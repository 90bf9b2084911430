use azbind_core::profile::{Endpoints, Profile, ProfileError};

use crate::traits::*;

shape!(Profile {
    name,
    spec,
    subscription,
    group,
    issuer,
    endpoints
});
implements!(Profile: Clone + Debug + PartialEq);
members!(Profile: new, context, owner, retired_issuers, resync_interval);
shape!(ProfileError::Field(_, _) | ProfileError::IssuerUnknown | _);
implements!(ProfileError: Clone + Eq + Error);
shape!(Endpoints {
    authority_host,
    resource_manager,
    resource_manager_audience
});
implements!(Endpoints: Clone + Debug + Eq + Hash);
members!(Endpoints: of, of_cloud);
