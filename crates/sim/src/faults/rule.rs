//! Which calls a fault strikes, and how.

use anyhow::{bail, ensure};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use crate::{clock::Seconds, graph, wire::Request};

/// The query parameter that marks a link made by a paging fault.
pub const FORGED_PAGE: &str = "forgedPage";

#[derive(Clone, Serialize)]
pub struct Rule {
    #[serde(flatten)]
    selector: Selector,
    #[serde(flatten)]
    pub(super) action: Action,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct Selector {
    service: Option<Service>,
    method: Option<String>,
    writes_only: bool,
    path: Option<String>,
    pattern: Option<String>,
    client_id: Option<String>,
    skip: u64,
    count: Option<u64>,
    when: Option<When>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Service {
    Arm,
    Entra,
    Graph,
}

/// Relative to the call taking effect.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum When {
    Before,
    After,
}

/// Variants have braces because serde lets unknown fields through on unit variants.
#[derive(Clone, Serialize, Deserialize)]
#[serde(
    tag = "fault",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub enum Action {
    Throttle {
        /// Graph's can be fractional.
        retry_after: Option<Number>,
    },
    Error {
        status: Option<u16>,
        code: Option<String>,
    },
    Unauthorized {},
    NotJson {
        status: Option<u16>,
    },
    Truncate {},
    Reset {},
    Outage {},
    Hang {},
    Hold {},
    Stale {
        seconds: Seconds,
    },
    EmptyPage {},
    EndlessPaging {},
    ForeignNextLink {
        origin: String,
    },
}

impl Rule {
    /// Reads one flat object. It is split by hand, since `flatten` would hide misspelt fields.
    pub fn parse(mut fields: Map<String, Value>) -> anyhow::Result<Self> {
        let of_action = ["fault", "retryAfter", "status", "code", "seconds", "origin"];
        let action = of_action
            .iter()
            .filter_map(|name| fields.remove_entry(*name))
            .collect();
        let rule = Self {
            action: serde_json::from_value(Value::Object(action))?,
            selector: serde_json::from_value(Value::Object(fields))?,
        };
        match &rule.action {
            Action::Error {
                status: Some(status),
                ..
            }
            | Action::NotJson {
                status: Some(status),
            } => {
                ensure!(
                    (200..600).contains(status),
                    "status must be between 200 and 599"
                );
            }
            Action::Stale { seconds } => ensure!(*seconds >= 0.0, "seconds cannot be negative"),
            Action::ForeignNextLink { origin } if url::Url::parse(origin).is_err() => {
                bail!("origin must be a URL")
            }
            _ => {}
        }
        let methods = ["GET", "PUT", "PATCH", "DELETE", "POST"];
        ensure!(
            rule.selector.method.as_ref().is_none_or(|given| methods
                .iter()
                .any(|known| known.eq_ignore_ascii_case(given))),
            "method must be one of {}",
            methods.join(", "),
        );
        Ok(rule)
    }

    pub(super) fn when(&self) -> When {
        match self.action {
            // These alter a real reply.
            Action::Stale { .. } | Action::EndlessPaging {} | Action::ForeignNextLink { .. } => {
                When::After
            }
            Action::Hold {} | Action::Truncate {} => self.selector.when.unwrap_or(When::After),
            _ => self.selector.when.unwrap_or(When::Before),
        }
    }

    pub(super) fn is_due(&self, matched: u64, fired: u64) -> bool {
        matched > self.selector.skip && self.selector.count.is_none_or(|count| fired < count)
    }

    pub(super) fn matches(&self, service: Service, request: &Request, client_id: &str) -> bool {
        let selector = &self.selector;
        let is_read = request.method == Method::GET;
        let is_list = || match service {
            Service::Graph => is_read && graph::is_collection(&request.segments()),
            Service::Arm | Service::Entra => is_read && !request.segments().len().is_multiple_of(2),
        };
        let suits_action = match self.action {
            Action::Stale { .. } => is_read,
            // The link on an empty page leads to the real one.
            Action::EmptyPage {} => is_list() && request.query(FORGED_PAGE).is_none(),
            Action::EndlessPaging {} | Action::ForeignNextLink { .. } => is_list(),
            _ => true,
        };
        let by_default = service == Service::Arm || matches!(self.action, Action::Outage {});
        suits_action
            && selector
                .service
                .map_or(by_default, |wanted| wanted == service)
            && !(selector.writes_only && is_read)
            && selector
                .method
                .as_ref()
                .is_none_or(|method| method.eq_ignore_ascii_case(request.method.as_str()))
            && selector
                .client_id
                .as_ref()
                .is_none_or(|id| id.eq_ignore_ascii_case(client_id))
            && selector
                .pattern
                .as_ref()
                .is_none_or(|pattern| fits(pattern, request.uri.path()))
            && selector.path.as_ref().is_none_or(|part| {
                request
                    .uri
                    .path()
                    .to_lowercase()
                    .contains(&part.to_lowercase())
            })
    }
}

/// Whether the whole path fits, in any case. A segment that ends in `*` stands for any ending.
fn fits(pattern: &str, path: &str) -> bool {
    let (pattern, path) = (pattern.to_lowercase(), path.to_lowercase());
    let mut segments = path.split('/');
    pattern.split('/').all(|wanted| {
        segments.next().is_some_and(|found| {
            wanted
                .strip_suffix('*')
                .map_or(found == wanted, |start| found.starts_with(start))
        })
    }) && segments.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_pattern_covers_the_whole_path_segment_by_segment() {
        assert!(fits("/groups/A/ids/first-*", "/Groups/a/ids/first-1f"));
        assert!(!fits("/groups/a/ids/first-*", "/groups/a/ids/second-1f"));
        assert!(!fits("/groups/a/ids/*", "/groups/a/ids"));
        assert!(!fits("/groups/a/ids/*", "/groups/a/ids/x/credentials"));
    }
}
