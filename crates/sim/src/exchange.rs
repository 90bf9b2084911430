//! What ARM and Graph do around every call: faults, latency, the one-writer rule and the log.

use std::{ops::Range, time::Duration};

use http::Method;

use crate::{
    clock::{Seconds, unix_now},
    entra::signer::Claims,
    faults::{Fault, Service},
    journal::CallEntry,
    settings::Latency,
    simulator::Simulator,
    wire::{Reply, Request},
};

/// Writes that exclude each other must overlap even without latency, or a client that does not
/// serialise them would pass here and fail in Azure.
const LEAST_EXCLUSIVE_WRITE: Duration = Duration::from_millis(20);

pub struct Exchange<'a> {
    simulator: &'a Simulator,
    request: &'a Request,
    client_id: &'a str,
    fault: Fault<'a>,
    started_at: f64,
}

/// A reply as a fault has left it, with what the call really came to.
pub struct Answered {
    reply: Reply,
    real_status: Option<u16>,
    stored: Option<serde_json::Value>,
}

impl<'a> Exchange<'a> {
    pub fn begin(
        simulator: &'a Simulator,
        service: Service,
        request: &'a Request,
        caller: Option<&'a Claims>,
    ) -> Self {
        let client_id = caller.map_or("", |caller| &caller.appid);
        Self {
            simulator,
            request,
            client_id,
            started_at: unix_now(),
            fault: Fault::select(&simulator.faults, service, request, client_id),
        }
    }

    /// How old a state the call reads, if a fault says so.
    pub fn staleness(&self) -> Option<Seconds> {
        self.fault.staleness()
    }

    pub async fn run<E: Into<Reply>>(
        &self,
        call: impl Future<Output = Result<Reply, E>>,
    ) -> Answered {
        let mut stored = None;
        let watched = async {
            let real = call.await.unwrap_or_else(Into::into);
            let is_write = matches!(self.request.method, Method::PUT | Method::PATCH);
            if real.status == 201 || is_write && real.status == 200 {
                stored = serde_json::from_str(&real.body).ok();
            }
            real
        };
        let (reply, real_status) = self.fault.apply(watched).await;
        Answered {
            reply,
            real_status,
            stored,
        }
    }

    pub async fn finish(self, answered: Answered, in_flight: InFlight) -> Reply {
        let Answered {
            mut reply,
            real_status,
            stored,
        } = answered;
        self.simulator.call_log.record(CallEntry {
            method: self.request.method.to_string(),
            path: self.request.uri.path().into(),
            query: self.request.raw_query().into(),
            status: reply.status,
            client_id: self.client_id.into(),
            error_code: reply.error_code.clone(),
            real_status,
            sent: serde_json::from_slice(&self.request.body).ok(),
            stored,
            fault: self.fault.rule_id(),
            started_at: self.started_at,
            ended_at: unix_now() + in_flight.way_back.as_secs_f64(),
        });
        wait(in_flight.way_back).await;
        if let Some(key) = &in_flight.writing_to {
            self.simulator.writers.lock().remove(key);
        }
        self.fault.stall(real_status).await;
        for (name, value) in in_flight.headers {
            reply = reply.header(name, value);
        }
        reply
    }
}

/// What a call picks up on its way in that matters on its way out, whatever the outcome.
#[derive(Default)]
pub struct InFlight {
    pub headers: Vec<(String, u64)>,
    /// The object to which nobody else may write meanwhile.
    writing_to: Option<String>,
    way_back: Duration,
}

impl InFlight {
    /// False if another call is writing to the object.
    pub fn write_alone_to(&mut self, simulator: &Simulator, key: &str) -> bool {
        let is_alone = simulator.writers.lock().insert(key.into());
        self.writing_to = is_alone.then(|| key.into());
        is_alone
    }

    /// Waits out half of the latency. The call takes effect then, so a caller that gives up cannot
    /// tell whether it did.
    pub async fn travel(&mut self, simulator: &Simulator, usual: Range<Seconds>) {
        let seconds = match simulator.settings().latency {
            Latency::Recorded => usual.start + (usual.end - usual.start) * fastrand::f64(),
            Latency::None => 0.0,
        };
        let least = self.writing_to.as_ref().map(|_| LEAST_EXCLUSIVE_WRITE);
        self.way_back = simulator.clock.real(seconds).max(least.unwrap_or_default()) / 2;
        wait(self.way_back).await;
    }
}

/// Sleeps, without the timer's millisecond of rounding when there is nothing to wait for.
async fn wait(span: Duration) {
    if !span.is_zero() {
        tokio::time::sleep(span).await;
    }
}
