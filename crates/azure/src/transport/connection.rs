//! One credential's way to one service: a Resource Manager, or a Graph.

use std::sync::Arc;

use azbind_core::azure::{Failure, FailureKind};
use url::Url;

use super::outage::Outages;
use crate::{
    shared::Shared,
    sign_in::{SignIn, Tokens},
};

#[derive(Clone)]
pub(crate) struct Connection {
    pub azure: Arc<Shared>,
    pub tokens: Arc<Tokens>,
    pub endpoint: Url,
    pub outages: Arc<Outages>,
}

impl Connection {
    pub fn new(
        azure: Arc<Shared>,
        sign_in: SignIn,
        authority_host: &str,
        (endpoint, audience): (&str, &str),
    ) -> Result<Self, Failure> {
        parse_https(authority_host)?;
        Ok(Self {
            endpoint: parse_https(endpoint)?,
            tokens: Tokens::new(azure.clone(), sign_in, authority_host, audience),
            outages: Arc::default(),
            azure,
        })
    }
}

fn parse_https(endpoint: &str) -> Result<Url, Failure> {
    let url = Url::parse(endpoint)
        .ok()
        .filter(|url| url.scheme() == "https");
    url.ok_or_else(|| {
        let detail = format!("the endpoint {endpoint:?} is not an https URL");
        Failure::new(FailureKind::SignIn, detail)
    })
}
