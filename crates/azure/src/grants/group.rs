//! Membership of Entra groups.

use azbind_core::{
    arm::{GroupId, PrincipalId},
    azure::{Failure, Freshness, GroupType, Target},
    grants::{LedgerGrant, LedgerKey},
};
use serde::Deserialize;

use crate::{
    cache::Memo,
    transport::{Api, Graph, Link, if_present, or_empty},
};

#[derive(Default)]
pub(crate) struct Groups {
    types: Memo<GroupId, Option<GroupType>, 60>,
    /// Shared only by the reads of one round.
    memberships: Memo<PrincipalId, Vec<LedgerGrant>, 5>,
}

#[derive(Deserialize)]
struct DirectoryObject {
    id: String,
    #[serde(rename = "@odata.type")]
    odata_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    /// Not optional, so that a reply without a group's properties does not pass for a plain one.
    security_enabled: bool,
    mail_enabled: Option<bool>,
    group_types: Vec<String>,
    is_assignable_to_role: Option<bool>,
    on_premises_sync_enabled: Option<bool>,
}

impl Groups {
    /// From the principal's side, since a group's list of members leaves out service principals.
    pub async fn list(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
    ) -> Result<Vec<LedgerGrant>, Failure> {
        let fetch = async {
            let path = format!("servicePrincipals/{principal}/memberOf");
            let listed: Vec<DirectoryObject> = or_empty(Graph::of(api)?.list(&path).await)?;
            let groups = (listed.iter())
                .filter(|object| object.odata_type.as_deref() == Some("#microsoft.graph.group"))
                .filter_map(|group| group.id.parse().ok());
            Ok(groups
                .map(|id| LedgerGrant::new(principal, LedgerKey::Group(id)))
                .collect())
        };
        self.memberships
            .get(&principal, Freshness::NOW, fetch)
            .await
    }

    pub async fn target(
        &self,
        api: Api<'_>,
        id: GroupId,
        freshness: Freshness,
    ) -> Result<Option<Target>, Failure> {
        let fetch = async {
            let found = if_present(Graph::of(api)?.get(&format!("groups/{id}")).await)?;
            Ok(found.as_ref().map(Group::group_type))
        };
        Ok(self
            .types
            .get(&id, freshness, fetch)
            .await?
            .map(Target::Group))
    }

    pub async fn put(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        id: GroupId,
    ) -> Result<(), Failure> {
        let (graph, members) = (Graph::of(api)?, format!("groups/{id}/members"));
        api.retry_not_yet(|| async { Ok(graph.add_to(&members, principal).await?) })
            .await
    }

    pub async fn delete(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        id: GroupId,
    ) -> Result<bool, Failure> {
        Graph::of(api)?.delete(Link::Member(id, principal)).await
    }
}

impl Group {
    fn group_type(&self) -> GroupType {
        let has_type = |name: &str| self.group_types.iter().any(|found| found == name);
        if self.is_assignable_to_role == Some(true) {
            GroupType::RoleAssignable
        } else if has_type("Unified") {
            GroupType::Microsoft365
        } else if has_type("DynamicMembership") {
            GroupType::Dynamic
        } else if self.on_premises_sync_enabled == Some(true) {
            GroupType::OnPremises
        } else if self.mail_enabled == Some(true) || !self.security_enabled {
            GroupType::MailEnabled
        } else {
            GroupType::Security
        }
    }
}
