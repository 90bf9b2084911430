//! What a rule does to one call.

use serde_json::{Value, json};

use super::{
    registry::Faults,
    rule::{Action, FORGED_PAGE, Rule, Service, When},
};
use crate::{
    arm::error::ArmError,
    clock::Seconds,
    entra::error::EntraError,
    graph::error::GraphError,
    wire::{Delivery, Reply, Request},
    world::new_guid,
};

/// The fault for one call. It does nothing unless a rule fired.
pub struct Fault<'a> {
    faults: &'a Faults,
    service: Service,
    request: &'a Request,
    client_id: &'a str,
    fired: Option<(u64, Rule)>,
}

impl<'a> Fault<'a> {
    pub fn select(
        faults: &'a Faults,
        service: Service,
        request: &'a Request,
        client_id: &'a str,
    ) -> Self {
        Self {
            faults,
            service,
            request,
            client_id,
            fired: faults.fire(service, request, client_id),
        }
    }

    pub fn rule_id(&self) -> Option<u64> {
        self.fired.as_ref().map(|(id, _)| *id)
    }

    fn plan(&self) -> Option<(&Action, When)> {
        self.fired
            .as_ref()
            .map(|(_, rule)| (&rule.action, rule.when()))
    }

    /// How old a state the call reads.
    pub fn staleness(&self) -> Option<Seconds> {
        match self.plan()? {
            (Action::Stale { seconds }, _) => Some(*seconds),
            _ => None,
        }
    }

    /// Runs `call` unless the fault comes first. Returns the caller's reply and the real status.
    pub async fn apply(&self, call: impl Future<Output = Reply>) -> (Reply, Option<u16>) {
        let real = match self.plan() {
            Some((Action::Hold {}, When::Before)) => {
                self.park(None).await;
                Some(call.await)
            }
            Some((_, When::Before)) => None,
            Some((_, When::After)) | None => Some(call.await),
        };
        let status = real.as_ref().map(|reply| reply.status);
        (
            self.distort(real.unwrap_or_else(|| Reply::json(200, &json!({"value": []})))),
            status,
        )
    }

    /// Keeps the reply back, if that is the fault.
    pub async fn stall(&self, real_status: Option<u16>) {
        if let Some((Action::Hang {}, _) | (Action::Hold {}, When::After)) = self.plan() {
            self.park(real_status).await;
        }
    }

    async fn park(&self, status: Option<u16>) {
        let rule = self.rule_id().unwrap_or_default();
        self.faults
            .park(rule, self.request, self.client_id, status)
            .await;
    }

    fn distort(&self, real: Reply) -> Reply {
        let Some((action, _)) = self.plan() else {
            return real;
        };
        match action {
            Action::Throttle { retry_after } => {
                let reply = self.error(429, "TooManyRequests");
                retry_after
                    .iter()
                    .fold(reply, |reply, seconds| reply.header("retry-after", seconds))
            }
            Action::Error { status, code } => self.error(
                status.unwrap_or(500),
                code.as_deref().unwrap_or("InternalServerError"),
            ),
            Action::Unauthorized {} if self.service == Service::Graph => {
                self.error(401, "InvalidAuthenticationToken")
            }
            Action::Unauthorized {} => self.error(401, "ExpiredAuthenticationToken"),
            Action::NotJson { status } => {
                let page = Reply {
                    body: "<html><body>Service unavailable</body></html>".into(),
                    ..Reply::empty(status.unwrap_or(200))
                };
                page.header("content-type", "text/html")
            }
            Action::Truncate {} => Reply {
                delivery: Delivery::CutShort,
                ..real
            },
            Action::Reset {} | Action::Outage {} | Action::Hang {} => Reply {
                delivery: Delivery::Reset,
                ..Reply::empty(0)
            },
            Action::Hold {} | Action::Stale { .. } => real,
            Action::EmptyPage {} => self.relink(
                Reply::json(200, &json!({"value": []})),
                &self.request.origin(),
            ),
            Action::EndlessPaging {} => self.relink(real, &self.request.origin()),
            Action::ForeignNextLink { origin } => self.relink(real, origin.trim_end_matches('/')),
        }
    }

    fn error(&self, status: u16, code: &str) -> Reply {
        const MESSAGE: &str = "The simulator injected this fault.";
        match (self.service, status) {
            (Service::Arm, _) => ArmError::new(status, code, MESSAGE).into(),
            (Service::Graph, _) => GraphError::new(status, code, MESSAGE).into(),
            (Service::Entra, _) => {
                let (error, usual) = match status {
                    401 => ("invalid_client", 70_002),
                    400 => ("invalid_request", 90_023),
                    _ => ("temporarily_unavailable", 90_033),
                };
                let number = code
                    .strip_prefix("AADSTS")
                    .and_then(|number| number.parse().ok());
                EntraError::new(status, error, number.unwrap_or(usual), MESSAGE).into()
            }
        }
    }

    /// Makes a page link to this same request at `origin`, under a URL not seen before.
    fn relink(&self, mut reply: Reply, origin: &str) -> Reply {
        if let (200, Ok(Value::Object(mut page))) =
            (reply.status, serde_json::from_str(&reply.body))
        {
            let is_graph = self.service == Service::Graph;
            page.insert(
                if is_graph {
                    "@odata.nextLink"
                } else {
                    "nextLink"
                }
                .into(),
                self.request.link(origin, FORGED_PAGE, &new_guid()).into(),
            );
            reply.body = Value::Object(page).to_string();
        }
        reply
    }
}
