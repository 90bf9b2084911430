//! Publishing the client id to ServiceAccounts, the ConfigMap and the objects of `publishTo`.

mod diff;
mod release;
mod rollout;

pub(super) use self::{
    release::{recover_outputs, release, release_except},
    rollout::{ensure, shown_client_id},
};
