use azbind_core::cluster::{
    Call, Failure, Field, Fields, Manager, Object, ObjectKey, OutputKind, Reply, Version,
};

use crate::traits::*;

shape! {
    Call::Get(_)
    | Call::ListOutputs
    | Call::ListNeighbours
    | Call::ListBindings
    | Call::GetUsage
    | Call::GetDefinition
    | Call::Apply { key, fields, version }
    | Call::Delete { key, version }
    | Call::WriteStatus(_)
    | Call::AddFinalizer
    | Call::RemoveFinalizer
    | Call::ProtectProfile(_)
    | Call::FreezeProfile(_)
}
implements!(Call: Clone + Debug + PartialEq + Display);
members!(Call: is_write);
shape! {
    Reply::Done
    | Reply::Object(_)
    | Reply::Outputs(_)
    | Reply::Bindings(_)
    | Reply::Usage(_)
    | Reply::Uninstalling(_)
}
implements!(Reply: Clone + Debug);
shape!(Failure::Changed | Failure::Other(_));
implements!(Failure: Clone + Eq + Error);
shape!(Field::Annotation(_) | Field::Label(_) | Field::Data(_));
implements!(Field: Clone + Debug + Ord);
members!(Field: annotation, key);
shape!(Manager {
    name,
    applies,
    fields
});
implements!(Manager: Clone + Debug + Eq);
members!(Manager: is_binding, is_declarative);
shape!(Object {
    version,
    deleting,
    values,
    managers
});
implements!(Object: Clone + Debug + Default + Eq);
members!(Object: new, annotation, manager);
shape!(ObjectKey { kind, name });
implements!(ObjectKey: Clone + Debug + Ord + Hash + Display);
members!(ObjectKey: of_output, manager);
shape!(OutputKind::ServiceAccount | OutputKind::ConfigMap);
implements!(OutputKind: Copy + Debug + Ord + Hash);
shape!(Version {
    uid,
    resource_version
});
implements!(Version: Clone + Debug + Default + Eq);
