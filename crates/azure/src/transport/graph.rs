//! Requests to Microsoft Graph.

use std::fmt;

use azbind_core::{
    arm::{GroupId, PrincipalId},
    azure::{Failure, FailureKind},
};
use bytes::Bytes;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::{
    api::Api,
    error::{ArmResult, expected},
    operation::{Operation, Style, json_body, parse_body},
};
use crate::{http::HttpResponse, pace::Class};

/// Graph, as one read or write of one caller sees it. Paths are relative to `/v1.0/`.
#[derive(Clone, Copy)]
pub(crate) struct Graph<'a>(Api<'a>);

/// All that azbind can delete in Graph. There is no DELETE by path, since that of a member without
/// its `/$ref` deletes the principal itself.
pub(crate) enum Link<'a> {
    Member(GroupId, PrincipalId),
    /// The API's service principal, and the id that Graph gave the assignment.
    AppRole(PrincipalId, &'a str),
}

impl<'a> Graph<'a> {
    pub fn of(api: Api<'a>) -> Result<Self, Failure> {
        let off = "Microsoft Graph is off; set spec.graph.enabled: true in the AzureProfile";
        let connection = api
            .graph
            .ok_or_else(|| Failure::new(FailureKind::SignIn, off))?;
        Ok(Self(Api { connection, ..api }))
    }

    pub async fn get<T: DeserializeOwned>(self, path: &str) -> ArmResult<T> {
        let operation = self.operation(Class::GraphRead);
        parse_body(
            &operation
                .send(Method::GET, &self.url(path), Bytes::new())
                .await?,
        )
    }

    pub async fn list<T: DeserializeOwned>(self, path: &str) -> ArmResult<Vec<T>> {
        self.operation(Class::GraphRead)
            .list_from(self.url(path), None)
            .await
    }

    /// Gives the object that was created.
    pub async fn create<T: DeserializeOwned>(self, path: &str, body: &Value) -> ArmResult<T> {
        parse_body(&self.post(path, body).await?)
    }

    async fn post(self, path: &str, body: &Value) -> ArmResult<HttpResponse> {
        let operation = self.operation(Class::GraphWrite);
        (operation.send(Method::POST, &self.url(path), json_body(body))).await
    }

    /// Adds the principal to a collection, such as a group's members.
    pub async fn add_to(self, collection: &str, principal: PrincipalId) -> ArmResult<()> {
        let object = self.url(&format!("directoryObjects/{principal}"));
        self.post(
            &format!("{collection}/$ref"),
            &json!({"@odata.id": object.as_str()}),
        )
        .await
        .map(drop)
    }

    /// False if Graph does not have the link.
    pub async fn delete(self, link: Link<'_>) -> Result<bool, Failure> {
        expected(link.is_well_formed().then_some(()))?;
        let (operation, url) = (
            self.operation(Class::GraphWrite),
            self.url(&link.to_string()),
        );
        let delete = || async {
            match operation.send(Method::DELETE, &url, Bytes::new()).await {
                Ok(_) => Ok(true),
                Err(error) if error.not_found => Ok(false),
                // One that was removed a moment ago gives 400.
                Err(error) if error.failure.detail.contains("not exist") => Ok(false),
                Err(error) => Err(error.failure),
            }
        };
        self.0.retry_not_yet(delete).await
    }

    fn operation(self, class: Class) -> Operation {
        Operation {
            style: Style::Graph,
            ..self.0.in_tenant(class)
        }
    }

    fn url(self, path: &str) -> Url {
        let mut url = self.0.connection.endpoint.clone();
        url.set_path(&format!("/v1.0/{path}"));
        url
    }
}

impl Link<'_> {
    /// An id that is empty or holds a dot or a slash would name another object.
    fn is_well_formed(&self) -> bool {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        match self {
            Self::Member(..) => true,
            Self::AppRole(_, id) => !id.is_empty() && id.chars().all(is_plain),
        }
    }
}

impl fmt::Display for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(group, member) => write!(f, "groups/{group}/members/{member}/$ref"),
            Self::AppRole(api, id) => write!(f, "servicePrincipals/{api}/appRoleAssignedTo/{id}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_link_never_names_a_directory_object() {
        let (group, principal) = (GroupId(Uuid::nil()), PrincipalId(Uuid::max()));
        let member = Link::Member(group, principal).to_string();
        assert_eq!(member, format!("groups/{group}/members/{principal}/$ref"));
        for id in ["", ".", "..", "../..", "a/b", "a?b", "%2e%2e"] {
            assert!(!Link::AppRole(principal, id).is_well_formed(), "{id}");
        }
        assert!(Link::AppRole(principal, "-Ab_9").is_well_formed());
    }
}
