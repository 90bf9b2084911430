//! One authenticated call, with what every provider needs to answer it.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    error::{ArmError, Outcome},
    route::{self, Kind, Route, Verb},
};
use crate::{
    clock::Seconds,
    entra::signer::Claims,
    settings::{Replica, Settings, Switch},
    wire::{Reply, Request},
    world::{Moment, Row, View},
};

pub struct Call<'a> {
    pub request: &'a Request,
    pub route: &'a Route,
    pub caller: &'a Claims,
    pub settings: &'a Settings,
    pub moment: Moment,
    /// Set by a fault: how old a state a read sees.
    pub staleness: Option<Seconds>,
}

impl Call<'_> {
    /// The table key of the object that the call names.
    pub fn key(&self) -> &str {
        &self.route.target.key
    }

    pub fn replica(&self, replica: Replica) -> View {
        View::Replica(replica, self.moment)
    }

    /// What this call sees of the objects that it names.
    pub fn view(&self) -> View {
        if let Some(age) = self.staleness {
            return View::At(self.moment.now - age);
        }
        match self.route.verb {
            Verb::Get => self.replica(Replica::Read),
            Verb::List => self.replica(Replica::List),
            Verb::Put | Verb::Patch | Verb::Delete => View::Latest,
        }
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T, ArmError> {
        serde_json::from_slice(&self.request.body).map_err(|error| {
            let message =
                format!("The request content was invalid and could not be deserialized: {error}.");
            ArmError::invalid("InvalidRequestContent", message)
        })
    }

    pub fn properties<T: DeserializeOwned>(&self) -> Result<T, ArmError> {
        #[derive(Deserialize)]
        struct Body<T> {
            properties: T,
        }
        self.body().map(|body: Body<T>| body.properties)
    }

    pub fn unsupported(&self) -> ArmError {
        route::unsupported(&self.request.method)
    }

    pub fn forbidden(&self) -> ArmError {
        let message = format!(
            "The client '{}' with object id '{}' does not have authorization to perform action '{}' over scope '{}' or the scope is invalid. If access was recently granted, please refresh your credentials.",
            self.caller.appid,
            self.caller.oid,
            self.route.action(),
            self.route.target.display(),
        );
        ArmError::new(403, "AuthorizationFailed", message).by_gateway()
    }

    /// A 400 whose code no source confirms.
    pub fn invalid(&self, likely_code: &str, message: impl Into<String>) -> ArmError {
        ArmError::invalid(
            self.settings
                .either(Switch::OtherErrorCodes, likely_code, "ValidationFailed"),
            message,
        )
    }

    /// A status that no source confirms.
    pub fn status(&self, likely: u16, other: u16) -> u16 {
        self.settings
            .either(Switch::OtherErrorStatuses, likely, other)
    }

    /// The page that the call asks for, of `rows` in the order of their keys.
    pub fn page<'r, T: 'r>(
        &self,
        rows: impl Iterator<Item = (&'r str, &'r T)>,
        render: impl Fn(&'r T) -> Cow<'r, str>,
    ) -> Outcome {
        let after = match self.request.query("$skiptoken") {
            Some(token) => BASE64_URL_SAFE_NO_PAD.decode(&token).map_err(|_| {
                ArmError::invalid(
                    "InvalidSkipToken",
                    format!("The skip token '{token}' is invalid."),
                )
            })?,
            None => Vec::new(),
        };
        let mut rows = rows.skip_while(|(key, _)| key.as_bytes() <= after.as_slice());
        let page: Vec<_> = rows.by_ref().take(self.page_size()?).collect();
        let items: Vec<_> = page.iter().map(|(_, row)| render(row)).collect();
        let next = rows.next().and(page.last()).map(|(key, _)| {
            let link = self.request.link(
                &self.request.origin(),
                "$skiptoken",
                &BASE64_URL_SAFE_NO_PAD.encode(key),
            );
            format!(r#","nextLink":{}"#, Value::from(link))
        });
        Ok(Reply::json_text(
            200,
            format!(
                r#"{{"value":[{}]{}}}"#,
                items.join(","),
                next.unwrap_or_default()
            ),
        ))
    }

    fn page_size(&self) -> Result<usize, ArmError> {
        let usual = match self.route.kind {
            Kind::Definition => usize::MAX,
            Kind::Assignment => 1000,
            _ => 100,
        };
        let size =
            self.settings
                .page_size
                .unwrap_or(self.settings.either(Switch::SmallPages, usual, 5));
        match self.request.query("$top").map(|top| top.parse::<usize>()) {
            None => Ok(size),
            Some(Ok(top @ 1..)) => Ok(top.min(size)),
            Some(_) => Err(ArmError::invalid(
                "BadRequest",
                "The value of $top must be an integer of at least 1.",
            )),
        }
    }
}

pub fn stored<T>(row: &Row<T>) -> Cow<'_, str> {
    Cow::Borrowed(&row.json)
}

pub fn put_status(existed: bool) -> u16 {
    if existed { 200 } else { 201 }
}

pub fn deleted(existed: bool) -> Reply {
    Reply::empty(if existed { 200 } else { 204 })
}
