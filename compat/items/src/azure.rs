//! The released items of `azbind_azure`.

mod root {
    use azbind_azure::{
        Azure, Caller, Held, Locks, Observer, Options, Priority, Secret, Session, SetupError,
        SignIn,
    };

    use crate::traits::*;

    shape!(Options {
        pace,
        ca_bundle,
        observer,
        may_write
    });
    implements!(Options: Clone + Default);
    shape!(SetupError::Pace(_) | SetupError::CaBundle | SetupError::Https(_) | _);
    implements!(SetupError: Error);
    implements!(Azure: Clone);
    members!(Azure: tenant_of, new, session);
    implements!(Locks<u8>: Default);
    shape!(Caller { tenant, priority });
    implements!(Caller: Clone + Debug + Eq);
    shape!(Priority::Change | Priority::Background);
    implements!(Priority: Copy + Debug + Eq);
    implements!(Session: Clone);
    members! {
        Session: create_group, assign, role_name, assignments_of, try_assertion, sign_in, client_id,
            perform
    }
    implements!(Secret: Clone + Debug);
    members!(Secret: fixed, file);
    shape! {
        SignIn::WorkloadIdentity { tenant, client, token }
        | SignIn::ManagedIdentity { client }
        | SignIn::ClientSecret { tenant, client, secret }
        | SignIn::AzureCli { tenant }
        | _
    }
    implements!(SignIn: Clone + Debug);
}

mod aadsts {
    use azbind_azure::aadsts::{ALL, Explanation, code_in, explain};

    use crate::traits::*;

    shape!(Explanation {
        code,
        cause,
        remedy
    });
    implements!(Explanation: Copy + Debug + Eq);
}
