//! Azure's documented rate limits, and which of them a request counts against.

use azbind_core::arm::{IdentityId, SubscriptionId, TenantId};

/// Requests that a provider counts together. Credentials count as their identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    IdentityGet,
    IdentityList,
    IdentityWrite,
    IdentityDelete,
    Read,
    Write,
    Delete,
    /// A vault or a Cosmos DB account, whose providers have limits of their own.
    ResourceRead,
    ResourceWrite,
    ResourceDelete,
    GraphRead,
    GraphWrite,
}

impl Class {
    /// How the service's gateway counts it.
    fn at_gateway(self) -> Self {
        match self {
            Self::IdentityGet | Self::IdentityList | Self::Read | Self::ResourceRead => Self::Read,
            Self::IdentityWrite | Self::Write | Self::ResourceWrite => Self::Write,
            Self::IdentityDelete | Self::Delete | Self::ResourceDelete => Self::Delete,
            Self::GraphRead | Self::GraphWrite => self,
        }
    }

    pub fn changes_azure(self) -> bool {
        !matches!(self.at_gateway(), Self::Read | Self::GraphRead)
    }
}

/// Requests that wait for the same limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Lane {
    pub tenant: TenantId,
    /// `None` at a management group.
    pub subscription: Option<SubscriptionId>,
    pub class: Class,
}

#[derive(Clone, Debug)]
pub(crate) struct Cost {
    pub lane: Lane,
    pub identity: Option<IdentityId>,
}

/// Something of which Azure counts the requests.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    Gateway(Lane),
    Tenant(TenantId, Class),
    Provider(Lane),
    Identity(IdentityId, Class),
    /// Not one of Azure's: the requests that urgent work may send without waiting.
    Reserve(Lane),
}

impl Lane {
    pub fn gateway(self) -> Account {
        let class = self.class.at_gateway();
        Account::Gateway(Self { class, ..self })
    }

    /// Only role assignments have one. The limits on identities allow no burst.
    pub(super) fn reserve(self) -> Option<Account> {
        matches!(self.class, Class::Read | Class::Delete).then_some(Account::Reserve(self))
    }

    pub(super) fn accounts(self) -> impl Iterator<Item = Account> {
        let tenant = Account::Tenant(self.tenant, self.class);
        [self.gateway(), tenant, Account::Provider(self)].into_iter()
    }
}

impl Cost {
    pub fn identity_account(&self) -> Option<Account> {
        Some(Account::Identity(self.identity.clone()?, self.lane.class))
    }

    pub(super) fn accounts(&self) -> impl Iterator<Item = Account> + use<> {
        self.lane.accounts().chain(self.identity_account())
    }
}

impl Account {
    /// Pairs of so many requests in so many seconds.
    ///
    /// Azure publishes rates, but not the windows over which it measures them. A short window
    /// keeps to the rate over any longer one, and frees a place for a newcomer soon.
    pub(super) fn limits(&self) -> &'static [(usize, u64)] {
        use Class::*;
        match self {
            Self::Gateway(lane) => match lane.class {
                Read => &[(100, 4)],
                // The smallest tenants get 3,500 units in 10 s, and a read costs up to three.
                GraphRead => &[(200, 2)],
                // 3,000 in 150 s.
                GraphWrite => &[(40, 2)],
                _ => &[(40, 4)],
            },
            Self::Tenant(_, class) => match class {
                IdentityGet => &[(60, 2)],
                IdentityList => &[(30, 2)],
                IdentityWrite | IdentityDelete => &[(20, 2)],
                _ => &[],
            },
            Self::Provider(lane) => match lane.class {
                IdentityGet => &[(20, 2)],
                IdentityList => &[(10, 2)],
                IdentityWrite | IdentityDelete => &[(4, 2)],
                // None is published for role assignments. Their provider has been seen to allow
                // 120 a minute of another resource type.
                Write | Delete => &[(6, 3)],
                _ => &[],
            },
            // Azure's buckets hold a burst of 250 reads and 200 deletes, which the others leave unused.
            Self::Reserve(lane) if lane.class == Read => &[(30, 60)],
            Self::Reserve(_) => &[(6, 60)],
            // Three writes in a row are known to pass, and refusals ask for a wait of 20 s.
            Self::Identity(_, IdentityGet) => &[(6, 12), (10, 20)],
            Self::Identity(..) => &[(3, 12), (5, 20)],
        }
    }
}
