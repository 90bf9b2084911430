//! One cluster: bindings, the objects that they publish to, and pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use azbind_api::v1alpha1::{
    WorkloadIdentityBinding, WorkloadIdentityPolicy, WorkloadIdentityQuarantine,
};
use azbind_core::{
    azure_profile::Profile,
    cluster::{
        Answer, Failure, Field, Fields, Manager, Object, ObjectKind, OutputKey, Read, Version,
        Write,
    },
    quarantine::Hold,
    reconcile::{GracePeriods, Observed, ProfileState, RecentWrites},
    usage::Usage,
};
use jiff::Timestamp;

use crate::{
    pass::Pass,
    spec::{self, BindingKey, ClusterId, Restriction, Role, Spec},
};

/// A namespace and a name. Accounts and ConfigMaps never have the same one here.
pub type Address = (&'static str, String);

pub struct Cluster {
    cluster_id: ClusterId,
    pub bindings: BTreeMap<BindingKey, Binding>,
    pub objects: BTreeMap<Address, Object>,
    /// Each pod's account, and the client id that it carries.
    pub pods: BTreeSet<(Address, String)>,
    pub restriction: Restriction,
    pub revokes: bool,
    pub policies: Vec<Arc<WorkloadIdentityPolicy>>,
    pub profiles: BTreeMap<String, ProfileState>,
    pub quarantine: Option<Arc<WorkloadIdentityQuarantine>>,
    pub holds: Vec<Arc<Hold>>,
    /// When the operator last removed anything for the quarantine, or else began to.
    pub quiet_since: Option<Timestamp>,
    /// One at a time, as for bindings that share an identity.
    pub pass: Option<Pass>,
    pub recent_writes: RecentWrites,
    revision: u64,
}

pub struct Binding {
    pub spec: Spec,
    pub object: Arc<WorkloadIdentityBinding>,
    /// The operator's memory of it, with the state of the spec that it was gathered under.
    pub cache: Option<(Observed, String)>,
    /// The roles that it was ready with on this identity, and that neither its spec nor its status
    /// has lost since. These must survive being renamed.
    pub resolved_roles: BTreeSet<Role>,
    /// The roles that its spec has listed beside the misspelt entry, which so is not meant for them.
    pub beside_typo: BTreeSet<Role>,
    /// Its status was written while it was at work, and so says where it has roles.
    pub has_status: bool,
}

impl Binding {
    pub fn reason(&self, condition: &str) -> &str {
        self.object.condition(condition).map_or("", |c| &c.reason)
    }

    pub fn is_ready(&self) -> bool {
        self.reason("Ready") == "Succeeded" && !self.spec.suspend
    }
}

impl Cluster {
    pub fn new(cluster_id: ClusterId) -> Self {
        Self {
            cluster_id,
            bindings: BTreeMap::new(),
            objects: BTreeMap::new(),
            pods: BTreeSet::new(),
            restriction: Restriction::Nothing,
            revokes: false,
            policies: Vec::new(),
            profiles: BTreeMap::new(),
            quarantine: None,
            holds: Vec::new(),
            quiet_since: None,
            pass: None,
            recent_writes: RecentWrites::default(),
            revision: 0,
        }
        .with_open_policy()
    }

    fn with_open_policy(mut self) -> Self {
        self.set_policy(Restriction::Nothing, false);
        self
    }

    pub fn set_policy(&mut self, restriction: Restriction, revokes: bool) {
        (self.restriction, self.revokes) = (restriction, revokes);
        self.policies = restriction.policy().map(Arc::new).into_iter().collect();
        for name in ["default", "second"] {
            let object = spec::profile(name, revokes);
            let parsed = Profile::new(&object, Some(self.cluster_id.issuer()));
            let state = ProfileState {
                parsed,
                protected: true,
                frozen: true,
                synced: true,
            };
            self.profiles.insert(name.into(), state);
        }
    }

    /// All that the operator has in memory is lost.
    pub fn restart_operator(&mut self, now: Timestamp) {
        self.bindings.values_mut().for_each(|b| b.cache = None);
        (self.pass, self.quiet_since) = (None, None);
        self.recent_writes = RecentWrites::new(GracePeriods::default().lag, now);
    }

    pub fn read(&self, owner: BindingKey, read: &Read) -> Result<Answer, Failure> {
        let address = |name: &String| (owner.namespace(), name.clone());
        match read {
            Read::Object(key) => Ok(Answer::Object(
                self.objects.get(&address(&key.name)).cloned(),
            )),
            Read::Outputs => {
                let objects = self.objects.iter();
                let outputs = objects.filter_map(|((namespace, name), object)| {
                    let mut keys = [ObjectKind::ServiceAccount, ObjectKind::ConfigMap]
                        .map(|kind| OutputKey {
                            kind,
                            name: name.clone(),
                        })
                        .into_iter();
                    keys.find(|key| object.manager(&key.manager(owner.name())).is_some())
                        .filter(|_| *namespace == owner.namespace())
                });
                Ok(Answer::Outputs(outputs.collect()))
            }
            Read::NamespaceBindings | Read::AllBindings => {
                let listed = self.bindings.iter().filter(|(other, _)| {
                    *read == Read::AllBindings || other.namespace() == owner.namespace()
                });
                Ok(Answer::Bindings(
                    listed.map(|(_, b)| b.object.clone()).collect(),
                ))
            }
            Read::Usage => {
                let binding = self.bindings.get(&owner).ok_or(Failure::Changed)?;
                let mut usage = Usage::default();
                for ((namespace, account), id) in &self.pods {
                    if let Some(id) = id.parse().ok().filter(|_| *namespace == owner.namespace()) {
                        usage.add_pod(&binding.object, account, id);
                    }
                }
                Ok(Answer::Usage(usage))
            }
            Read::Definition => Ok(Answer::Uninstalling(false)),
        }
    }

    pub fn write(&mut self, owner: BindingKey, write: &Write) -> Result<Answer, Failure> {
        let address = |name: &String| (owner.namespace(), name.clone());
        match write {
            Write::Apply {
                key,
                fields,
                version,
            } => {
                self.require(&address(&key.name), version.as_ref())?;
                let object = self.apply(address(&key.name), &key.manager(owner.name()), fields);
                return Ok(Answer::Object(Some(object.clone())));
            }
            Write::Delete { key, version } => {
                self.require(&address(&key.name), Some(version))?;
                self.objects.remove(&address(&key.name));
            }
            Write::Status(status) => {
                let binding = self.bindings.get_mut(&owner).ok_or(Failure::Changed)?;
                binding.has_status |= !binding.object.is_deleting() && !binding.spec.suspend;
                Arc::make_mut(&mut binding.object).status = Some((**status).clone());
            }
            Write::AddFinalizer => {
                self.binding_mut(owner)?.metadata.finalizers =
                    Some(vec!["azbind.dev/finalizer".into()]);
            }
            Write::RemoveFinalizer => drop(self.bindings.remove(&owner)),
            Write::ProtectProfile(_) | Write::FreezeProfile(_) => {}
        }
        Ok(Answer::Done)
    }

    pub fn binding_mut(
        &mut self,
        owner: BindingKey,
    ) -> Result<&mut WorkloadIdentityBinding, Failure> {
        let binding = self.bindings.get_mut(&owner).ok_or(Failure::Changed)?;
        Ok(Arc::make_mut(&mut binding.object))
    }

    fn require(&self, address: &Address, version: Option<&Version>) -> Result<(), Failure> {
        let found = self.objects.get(address).map(|object| &object.version);
        (found == version).then_some(()).ok_or(Failure::Changed)
    }

    /// A forced server-side apply. A field goes when its last manager lets go of it.
    pub fn apply(&mut self, address: Address, manager: &str, fields: &Fields) -> &Object {
        let object = self.overwrite(address, fields);
        object.managers.retain(|other| other.name != manager);
        object.managers.push(Manager {
            name: manager.into(),
            applies: true,
            fields: fields.keys().cloned().collect(),
        });
        object.managers.retain(|manager| !manager.fields.is_empty());
        let managers = &object.managers;
        (object.values).retain(|field, _| managers.iter().any(|m| m.fields.contains(field)));
        object
    }

    /// A one-off edit by hand.
    pub fn edit(&mut self, address: Address, field: Field, value: &str) {
        let object = self.overwrite(address, &[(field.clone(), value.into())].into());
        object
            .managers
            .retain(|m| !m.fields.is_empty() && m.name != "kubectl-edit");
        object.managers.push(Manager {
            name: "kubectl-edit".into(),
            applies: false,
            fields: [field].into(),
        });
    }

    /// Whoever changes a value takes the field from its other managers.
    fn overwrite(&mut self, address: Address, fields: &Fields) -> &mut Object {
        self.revision += 1;
        let object = self.objects.entry(address).or_default();
        object.version.resource_version = self.revision.to_string();
        for (field, value) in fields {
            if object.values.insert(field.clone(), value.clone()).as_ref() != Some(value) {
                object
                    .managers
                    .iter_mut()
                    .for_each(|m| _ = m.fields.remove(field));
            }
        }
        object
    }

    /// Replaces every pod by one that carries what its account shows now.
    pub fn roll_pods(&mut self) {
        self.pods.clear();
        self.start_pods();
    }

    /// Adds a pod for each account, beside those that run.
    pub fn start_pods(&mut self) {
        let shown = |(address, object): (&Address, &Object)| {
            Some((
                address.clone(),
                object.values.get(&account_field())?.clone(),
            ))
        };
        self.pods.extend(self.objects.iter().filter_map(shown));
    }
}

pub fn account_field() -> Field {
    Field::annotation("azure.workload.identity/client-id")
}

/// The client id among the values of an account or a ConfigMap.
pub fn client_id(values: &Fields) -> Option<&String> {
    (values.get(&account_field())).or_else(|| values.get(&Field::Data("AZURE_CLIENT_ID".into())))
}

/// Helm declares the object.
pub fn is_helms(object: &Object) -> bool {
    object.managers.iter().any(|manager| manager.name == "helm")
}

/// Some binding has values on the object.
pub fn is_azbinds(object: &Object) -> bool {
    (object.managers.iter()).any(|manager| manager.name.starts_with("azbind/"))
}
