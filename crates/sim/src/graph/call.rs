//! One authenticated call, with what every handler needs to answer it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::{GraphError, Outcome};
use crate::{
    entra::signer::Claims,
    settings::{Settings, Switch},
    wire::{Reply, Request},
    world::{
        Moment, Render, View,
        directory::{Directory, Object},
        is_guid,
    },
};

const PAGE_SIZE: usize = 100;

pub struct Call<'a> {
    pub request: &'a Request,
    /// `v1.0` or `beta`.
    pub version: &'a str,
    pub caller: &'a Claims,
    pub settings: &'a Settings,
    pub moment: Moment,
    /// The replica that the call has reached. A write finds its objects there too.
    pub view: View,
}

impl Call<'_> {
    pub fn body<T: DeserializeOwned>(&self) -> Result<T, GraphError> {
        serde_json::from_slice(&self.request.body).map_err(|error| {
            GraphError::new(
                400,
                "BadRequest",
                format!("The request's JSON cannot be read: {error}."),
            )
        })
    }

    pub fn unsupported(&self) -> GraphError {
        let (method, path) = (&self.request.method, self.request.uri.path());
        GraphError::new(
            400,
            "BadRequest",
            format!("The simulator does not serve {method} {path}."),
        )
    }

    pub fn not_found(&self, id: &str) -> GraphError {
        let code = (self.settings).either(
            Switch::OtherErrorCodes,
            "Request_ResourceNotFound",
            "ResourceNotFound",
        );
        GraphError::new(
            404,
            code,
            format!(
                "Resource '{id}' does not exist, or an object that it refers to is not present."
            ),
        )
    }

    /// For an absent object where Graph may answer 400 as well as 404.
    pub fn not_found_or_bad_request(&self, id: &str, message: &str) -> GraphError {
        (self.settings).either(
            Switch::OtherErrorStatuses,
            self.not_found(id),
            GraphError::bad_request(message),
        )
    }

    /// An object of the caller's tenant.
    pub fn object<'d>(&self, directory: &'d Directory, id: &str) -> Result<Object<'d>, GraphError> {
        if !is_guid(id) {
            return Err(GraphError::bad_request(format!(
                "Invalid object identifier '{id}'."
            )));
        }
        (directory.object(&self.caller.tid, id, self.view)).ok_or_else(|| self.not_found(id))
    }

    /// The object id in an `@odata.id`, which must be a URL of this cloud's Graph.
    pub fn referenced(&self, url: &str) -> Result<String, GraphError> {
        let is_here = |origin: &str| {
            origin == self.request.origin()
                || self.settings.cloud.graph_audiences().contains(&origin)
        };
        match *url.rsplitn(4, '/').collect::<Vec<_>>() {
            [
                id,
                "directoryObjects" | "servicePrincipals" | "groups",
                "v1.0" | "beta",
                origin,
            ] if is_here(origin) => Ok(id.to_lowercase()),
            _ => Err(GraphError::bad_request(format!(
                "Invalid URL format specified in '{url}'."
            ))),
        }
    }

    /// The call's filter, which must be `PROPERTY eq 'TEXT'` for one of `properties`.
    pub fn filter(&self, properties: &[&'static str]) -> Result<Filter, GraphError> {
        let Some(filter) = self.request.query("$filter") else {
            return Ok(Filter(None));
        };
        let parse = |property: &&'static str| {
            let quoted = filter
                .strip_prefix(property)?
                .strip_prefix(" eq '")?
                .strip_suffix('\'')?;
            let has_lone_quote = quoted.replace("''", "").contains('\'');
            (!has_lone_quote).then(|| Filter(Some((property, quoted.replace("''", "'")))))
        };
        properties.iter().find_map(parse).ok_or_else(|| {
            GraphError::new(
                400,
                "Request_UnsupportedQuery",
                format!("Unsupported query filter '{filter}'."),
            )
        })
    }

    pub fn entity(&self, status: u16, set: &str, mut body: Value) -> Outcome {
        body["@odata.context"] = self.context(&format!("{set}/$entity")).into();
        Ok(Reply::json(status, &body))
    }

    /// The page that the call asks for, of `items` in the order of their ids.
    pub fn page(&self, set: &str, items: impl Iterator<Item = Value>) -> Outcome {
        let id = |item: &Value| item["id"].as_str().unwrap_or_default().to_owned();
        let token = self.request.query("$skiptoken").unwrap_or_default();
        let after = (BASE64_URL_SAFE_NO_PAD.decode(&token)).map_err(|_| {
            GraphError::bad_request(format!("The skip token '{token}' is invalid."))
        })?;
        let mut items: Vec<_> = items
            .filter(|item| id(item).as_bytes() > after.as_slice())
            .collect();
        items.sort_by_cached_key(id);
        let rest = items.split_off(self.page_size()?.min(items.len()));

        let mut body = json!({"@odata.context": self.context(set), "value": items});
        if let Some(last) = items.last().filter(|_| !rest.is_empty()) {
            let token = BASE64_URL_SAFE_NO_PAD.encode(id(last));
            body["@odata.nextLink"] = self
                .request
                .link(&self.request.origin(), "$skiptoken", &token)
                .into();
        }
        Ok(Reply::json(200, &body))
    }

    fn page_size(&self) -> Result<usize, GraphError> {
        let asked = match self.request.query("$top").map(|top| top.parse()) {
            None => PAGE_SIZE,
            Some(Ok(top @ 1..=999)) => top,
            Some(_) => return Err(GraphError::bad_request("$top must be between 1 and 999.")),
        };
        let small = self.settings.either(Switch::SmallPages, asked, 5);
        Ok(asked.min(self.settings.page_size.unwrap_or(small)))
    }

    pub fn context(&self, set: &str) -> String {
        format!("{}/{}/$metadata#{set}", self.request.origin(), self.version)
    }
}

/// A property, and the text that it must equal in any case.
pub struct Filter(Option<(&'static str, String)>);

impl Filter {
    pub fn admits(&self, item: &Value) -> bool {
        self.0.as_ref().is_none_or(|(property, wanted)| {
            item[property]
                .as_str()
                .is_some_and(|found| found.eq_ignore_ascii_case(wanted))
        })
    }
}

/// An object in a list of mixed types. One that the caller may not read shows only type and id.
pub fn typed(object: Object, is_readable: bool) -> Value {
    let (kind, mut json) = match object {
        Object::Principal(principal) => ("#microsoft.graph.servicePrincipal", principal.render()),
        Object::Group(group) => ("#microsoft.graph.group", group.render()),
    };
    if let Some(members) = json.as_object_mut() {
        let hidden = members
            .iter_mut()
            .filter(|(name, _)| !is_readable && *name != "id");
        hidden.for_each(|(_, value)| {
            *value = if value.is_array() {
                json!([])
            } else {
                Value::Null
            }
        });
        members.insert("@odata.type".into(), kind.into());
    }
    json
}
