//! Everything that exists in the simulated Azure.

mod application;
mod condition;
pub mod cosmos;
pub mod directory;
mod model;
mod providers;
mod roles;
mod scope;
mod table;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

pub use self::{
    application::Application,
    condition::{Attempt, Condition},
    model::{Assignment, Credential, Identity, Lock, LockLevel, RecordSet, Resource, Tags},
    providers::{NAMESPACES, RegistrationState, Registrations},
    roles::{Permission, RoleDefinition},
    scope::{Scope, is_guid, is_within, new_guid},
    table::{Moment, Render, Row, Table, View},
};
use self::{
    application::SignIn,
    cosmos::Cosmos,
    directory::{Directory, Principal},
};

/// Tables are keyed by lower-cased ARM id, unless they say otherwise.
#[derive(Default)]
pub struct World {
    /// How many directory objects each tenant has ever had: deleted ones still count.
    pub tenants: BTreeMap<String, usize>,
    /// The tenant that the simulator started with.
    pub first_tenant: String,
    pub subscriptions: BTreeMap<String, Placement>,
    pub registrations: Registrations,
    /// By lower-cased name. A tenant's root group is named like the tenant.
    pub management_groups: BTreeMap<String, Placement>,
    /// By client id.
    pub applications: HashMap<String, Application>,
    /// Client ids that the managed-identity endpoint serves. The first is the default.
    pub node_identities: Vec<String>,
    pub directory: Directory,
    pub groups: Table<Resource>,
    pub identities: Table<Identity>,
    pub credentials: Table<Credential>,
    /// By the key of a deleted identity: the credentials that come back if it is created again.
    pub dormant_credentials: HashMap<String, Vec<(String, Credential)>>,
    /// DNS zones, and resources of any type that has no behaviour of its own here.
    pub resources: Table<Resource>,
    pub record_sets: Table<RecordSet>,
    pub cosmos: Cosmos,
    pub locks: Table<Lock>,
    /// By GUID.
    pub definitions: Table<RoleDefinition>,
    /// By GUID. Written only through methods that keep the two indexes below.
    assignments: Table<Assignment>,
    /// Every assignment that a principal has ever had, since lagging views show deleted ones.
    assignments_by_principal: HashMap<String, BTreeSet<String>>,
    assignments_by_quota: HashMap<String, usize>,
}

/// Where a subscription or management group sits.
pub struct Placement {
    pub tenant: String,
    pub parent: Option<String>,
}

impl World {
    pub fn new() -> serde_json::Result<Self> {
        let mut world = Self::default();
        for role in roles::built_in()? {
            world
                .definitions
                .put(&role.guid.clone(), role, Moment::ORIGIN);
        }
        Ok(world)
    }

    pub fn assignments(&self) -> &Table<Assignment> {
        &self.assignments
    }

    /// One principal's assignments, in the order of their GUIDs.
    pub fn assignments_of<'a>(
        &'a self,
        principal: &'a str,
        view: View,
    ) -> impl Iterator<Item = (&'a str, &'a Row<Assignment>)> {
        self.assignments_by_principal
            .get(principal)
            .into_iter()
            .flatten()
            .filter_map(move |guid| Some((guid.as_str(), self.assignments.seen(guid, view)?)))
            .filter(move |(_, assignment)| assignment.principal_id == principal)
    }

    /// Whether the principal, or one of its groups, has such an assignment.
    pub fn has_role(
        &self,
        principal: &str,
        view: View,
        is_it: impl Fn(&Assignment) -> bool,
    ) -> bool {
        let holds = |holder: &str| {
            self.assignments_of(holder, view)
                .any(|(_, held)| is_it(held))
        };
        holds(principal)
            || (self.directory.transitive_groups_of(principal, view).iter())
                .any(|group| holds(group))
    }

    /// How many assignments count against the same quota as one at `scope`.
    pub fn assignments_beside(&self, scope: &Scope) -> usize {
        self.assignments_by_quota
            .get(scope.quota_holder())
            .copied()
            .unwrap_or_default()
    }

    pub fn put_assignment(&mut self, assignment: Assignment, moment: Moment) {
        let guid = assignment.guid.clone();
        if self.assignments.get(&guid).is_none() {
            *self
                .assignments_by_quota
                .entry(assignment.scope.quota_holder().into())
                .or_default() += 1;
        }
        self.assignments_by_principal
            .entry(assignment.principal_id.clone())
            .or_default()
            .insert(guid.clone());
        self.assignments.put(&guid, assignment, moment);
    }

    pub fn remove_assignment(&mut self, guid: &str, moment: Moment) {
        if let Some(removed) = self.assignments.remove(guid, moment)
            && let Some(count) = self
                .assignments_by_quota
                .get_mut(removed.scope.quota_holder())
        {
            *count -= 1;
        }
    }

    /// Deletes the group or resource at `key`, what it contains, and the assignments scoped there.
    /// Assignments that a deleted identity holds elsewhere stay behind, as in Azure.
    pub fn remove_tree(&mut self, key: &str, moment: Moment) {
        for identity in self.identities.remove_tree(key, moment) {
            self.applications.remove(&identity.client_id);
            self.directory
                .principals
                .remove(&identity.principal_id, moment);
        }
        self.groups.remove_tree(key, moment);
        self.credentials.remove_tree(key, moment);
        self.resources.remove_tree(key, moment);
        self.record_sets.remove_tree(key, moment);
        self.cosmos.remove_tree(key, moment);
        let scoped: Vec<String> = self
            .assignments
            .all(View::Latest)
            .filter(|(_, assignment)| is_within(&assignment.scope.key, key))
            .map(|(guid, _)| guid.to_owned())
            .collect();
        for guid in scoped {
            self.remove_assignment(&guid, moment);
        }
    }

    fn placement(&self, scope: &Scope) -> Option<&Placement> {
        match (&scope.subscription, &scope.management_group) {
            (Some(id), _) => self.subscriptions.get(id),
            (_, Some(name)) => self.management_groups.get(name),
            _ => None,
        }
    }

    pub fn tenant_of(&self, scope: &Scope) -> Option<&str> {
        self.placement(scope)
            .map(|placement| placement.tenant.as_str())
    }

    /// Whether `inner` is `outer` or lies below it, through management groups too.
    pub fn contains(&self, outer: &Scope, inner: &Scope) -> bool {
        is_within(&inner.key, &outer.key)
            || outer.management_group.as_ref().is_some_and(|wanted| {
                let first = self
                    .placement(inner)
                    .and_then(|placement| placement.parent.as_ref());
                std::iter::successors(first, |name| {
                    self.management_groups.get(*name)?.parent.as_ref()
                })
                .any(|name| name == wanted)
            })
    }

    /// Adds a tenant with its root management group, and returns an Owner of that group, who
    /// also has every Graph permission.
    pub fn add_tenant(&mut self, tenant: &str) -> SignIn {
        self.management_groups.insert(
            tenant.into(),
            Placement {
                tenant: tenant.into(),
                parent: None,
            },
        );
        let owner = self
            .add_application(tenant, None, Moment::ORIGIN)
            .add_secret();
        let root = Scope::from_segments(&[
            "providers",
            "Microsoft.Management",
            "managementGroups",
            tenant,
        ]);
        let now = Timestamp::now();
        let assignment = Assignment {
            guid: new_guid(),
            tenant_id: tenant.into(),
            scope: root.unwrap_or_default(),
            role: roles::OWNER.into(),
            principal_id: owner.principal_id.clone(),
            principal_type: "ServicePrincipal".into(),
            description: None,
            condition: None,
            delegated_identity: None,
            created: (now, owner.principal_id.clone()),
            updated: (now, owner.principal_id.clone()),
        };
        self.put_assignment(assignment, Moment::ORIGIN);
        self.directory.add_graph(tenant, &owner.principal_id);
        owner
    }

    /// The node's identity with this client id, principal id or key, or else its default one.
    pub fn node_identity(&self, wanted: Option<&str>) -> Option<&Application> {
        self.node_identities
            .iter()
            .filter_map(|client_id| self.applications.get(client_id))
            .find(|application| {
                wanted.is_none_or(|id| {
                    application.client_id == id
                        || application.principal_id == id
                        || application.identity.as_deref() == Some(id)
                })
            })
    }

    pub fn add_subscription(&mut self, id: &str, tenant: &str, management_group: &str) {
        let placement = Placement {
            tenant: tenant.into(),
            parent: Some(management_group.into()),
        };
        self.subscriptions.insert(id.into(), placement);
    }

    pub fn add_application(
        &mut self,
        tenant: &str,
        identity: Option<String>,
        moment: Moment,
    ) -> &mut Application {
        let application = Application {
            tenant_id: tenant.into(),
            client_id: new_guid(),
            principal_id: new_guid(),
            secrets: Vec::new(),
            identity,
        };
        *self.tenants.entry(tenant.into()).or_default() += 1;
        let identity = application.identity.as_deref();
        let name = identity.and_then(|key| key.rsplit('/').next());
        let principal = Principal {
            id: application.principal_id.clone(),
            tenant_id: tenant.into(),
            app_id: application.client_id.clone(),
            display_name: name.unwrap_or(&application.client_id).into(),
            is_managed_identity: identity.is_some(),
            app_roles: Vec::new(),
        };
        (self.directory.principals).put(&application.principal_id, principal, moment);
        self.applications
            .entry(application.client_id.clone())
            .or_insert(application)
    }
}
