//! One cluster: bindings, the objects that they publish to, and pods.

use std::{collections::BTreeMap, sync::Arc};

use azbind_api::{WorkloadIdentityBinding, WorkloadIdentityPolicy};
use azbind_core::{
    cluster::{
        Call, Failure, Field, Fields, Manager, Object, ObjectKey, OutputKind, Reply, Version,
    },
    plan::{Knowledge, ProfileState},
    profile::Profile,
    usage::Usage,
};

use crate::{
    pass::Pass,
    wish::{self, Ban, Side, Who, Wish},
};

/// A namespace and a name. Accounts and ConfigMaps never have the same one here.
pub type Address = (&'static str, String);

pub struct Cluster {
    side: Side,
    pub bindings: BTreeMap<Who, Binding>,
    pub objects: BTreeMap<Address, Object>,
    /// The client id that the pods of each account carry.
    pub pods: BTreeMap<Address, String>,
    pub ban: Ban,
    pub revokes: bool,
    pub policies: Vec<Arc<WorkloadIdentityPolicy>>,
    pub profiles: BTreeMap<String, ProfileState>,
    /// One at a time, as for bindings that share an identity.
    pub pass: Option<Pass>,
    revision: u64,
}

pub struct Binding {
    pub wish: Wish,
    pub object: Arc<WorkloadIdentityBinding>,
    /// The operator's memory of it, with the state of the spec that it was gathered under.
    pub memory: Option<(Knowledge, String)>,
}

impl Cluster {
    pub fn new(side: Side) -> Self {
        Self {
            side,
            bindings: BTreeMap::new(),
            objects: BTreeMap::new(),
            pods: BTreeMap::new(),
            ban: Ban::Nothing,
            revokes: false,
            policies: Vec::new(),
            profiles: BTreeMap::new(),
            pass: None,
            revision: 0,
        }
        .governed()
    }

    fn governed(mut self) -> Self {
        self.govern(Ban::Nothing, false);
        self
    }

    pub fn govern(&mut self, ban: Ban, revokes: bool) {
        (self.ban, self.revokes) = (ban, revokes);
        self.policies = ban.policy().map(Arc::new).into_iter().collect();
        for name in ["default", "second"] {
            let object = wish::profile(name, revokes);
            let parsed = Profile::new(&object, Some(self.side.issuer()));
            let state = ProfileState {
                parsed,
                protected: true,
                frozen: true,
                synced: true,
            };
            self.profiles.insert(name.into(), state);
        }
    }

    pub fn perform(&mut self, who: Who, call: &Call) -> Result<Reply, Failure> {
        let address = |name: &String| (who.namespace(), name.clone());
        match call {
            Call::Get(key) => {
                return Ok(Reply::Object(
                    self.objects.get(&address(&key.name)).cloned(),
                ));
            }
            Call::ListOutputs => {
                let objects = self.objects.iter();
                let outputs = objects.filter_map(|((namespace, name), object)| {
                    let mut keys = [OutputKind::ServiceAccount, OutputKind::ConfigMap]
                        .map(|kind| ObjectKey {
                            kind,
                            name: name.clone(),
                        })
                        .into_iter();
                    keys.find(|key| object.manager(&key.manager(who.name())).is_some())
                        .filter(|_| *namespace == who.namespace())
                });
                return Ok(Reply::Outputs(outputs.collect()));
            }
            Call::ListNeighbours | Call::ListBindings => {
                let listed = self.bindings.iter().filter(|(other, _)| {
                    *call == Call::ListBindings || other.namespace() == who.namespace()
                });
                return Ok(Reply::Bindings(
                    listed.map(|(_, b)| b.object.clone()).collect(),
                ));
            }
            Call::GetUsage => {
                let binding = self.bindings.get(&who).ok_or(Failure::Changed)?;
                let mut usage = Usage::default();
                for ((namespace, account), id) in &self.pods {
                    if let Some(id) = id.parse().ok().filter(|_| *namespace == who.namespace()) {
                        usage.carry(&binding.object, account, id);
                    }
                }
                return Ok(Reply::Usage(usage));
            }
            Call::GetDefinition => return Ok(Reply::Uninstalling(false)),
            Call::Apply {
                key,
                fields,
                version,
            } => {
                self.require(&address(&key.name), version.as_ref())?;
                let object = self.apply(address(&key.name), &key.manager(who.name()), fields);
                return Ok(Reply::Object(Some(object.clone())));
            }
            Call::Delete { key, version } => {
                self.require(&address(&key.name), Some(version))?;
                self.objects.remove(&address(&key.name));
            }
            Call::WriteStatus(status) => self.binding_mut(who)?.status = Some((**status).clone()),
            Call::AddFinalizer => {
                self.binding_mut(who)?.metadata.finalizers =
                    Some(vec!["azbind.dev/finalizer".into()]);
            }
            Call::RemoveFinalizer => drop(self.bindings.remove(&who)),
            Call::ProtectProfile(_) | Call::FreezeProfile(_) => {}
        }
        Ok(Reply::Done)
    }

    pub fn binding_mut(&mut self, who: Who) -> Result<&mut WorkloadIdentityBinding, Failure> {
        let binding = self.bindings.get_mut(&who).ok_or(Failure::Changed)?;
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
        let shown = |(address, object): (&Address, &Object)| {
            Some((
                address.clone(),
                object.values.get(&account_field())?.clone(),
            ))
        };
        self.pods = self.objects.iter().filter_map(shown).collect();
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
