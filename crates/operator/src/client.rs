//! The Kubernetes client, and the limits that every call passes through.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use http::{Method, Request, Response};
use kube::{Client, Config, client::Body};
use tokio::sync::Semaphore;
use tower::{BoxError, service_fn};

use crate::leader::Leadership;

/// Longer than the ten seconds that an admission webhook has by default.
const DEADLINE: Duration = Duration::from_secs(30);

/// Each call in flight takes a connection, of some 40 KiB, which then stays in the pool. This is
/// more than the passes of one namespace, whose admission webhooks may hang.
const CALLS_AT_ONCE: usize = 32;

pub(crate) async fn connect() -> anyhow::Result<Client> {
    let mut config = Config::infer()
        .await
        .context("no cluster is configured: run in a pod, or set KUBECONFIG")?;
    // A retry in here could outlast the lease, and would hammer an eviction that a disruption
    // budget refuses with 429. The reconcilers retry with back-off.
    config.default_retry = false;
    let client = Client::try_from(config).context("the cluster's configuration is unusable")?;
    Ok(wrap(client, with_deadline))
}

/// A client that refuses every write while this replica does not lead. Its calls take turns, so
/// the lease is not renewed through it.
pub(crate) fn fenced(client: Client, leadership: Leadership) -> Client {
    let turns = Arc::new(Semaphore::new(CALLS_AT_ONCE));
    wrap(client, move |client, request| {
        let (leadership, turns) = (leadership.clone(), turns.clone());
        async move {
            let _turn = turns.acquire().await?;
            if request.method() != Method::GET && !leadership.is_held() {
                return Err("this replica does not hold the lease".into());
            }
            Ok(client.send(request).await?)
        }
    })
}

async fn with_deadline(client: Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let query = request.uri().query().unwrap_or_default();
    let is_watch = query.split('&').any(|pair| pair == "watch=true");
    let exchange = async {
        let response = client.send(request).await?;
        if is_watch {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.collect_bytes().await?;
        Ok(Response::from_parts(head, body.into()))
    };
    tokio::time::timeout(DEADLINE, exchange)
        .await
        .map_err(|_| format!("the API server did not answer within {DEADLINE:?}"))?
}

fn wrap<F>(client: Client, send: impl Fn(Client, Request<Body>) -> F + Send + 'static) -> Client
where
    F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
{
    let namespace = client.default_namespace().to_owned();
    let service = service_fn(move |request| send(client.clone(), request));
    Client::new(service, namespace)
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;
    use crate::leader::Elector;

    fn request(method: Method) -> Request<Body> {
        let request = Request::builder().method(method).uri("/api/v1/pods");
        request.body(Body::empty()).unwrap()
    }

    #[tokio::test]
    async fn a_standby_reads_and_does_not_write() {
        let server = service_fn(|_| ready(Ok::<_, BoxError>(Response::new(Body::empty()))));
        let server = Client::new(server, "default");
        let standby = Elector::new(server.clone(), "default").leadership();
        let standby = fenced(server.clone(), standby);
        let leader = fenced(server, Leadership::unopposed());

        standby.send(request(Method::GET)).await.unwrap();
        for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            leader.send(request(method.clone())).await.unwrap();
            let error = standby.send(request(method)).await.unwrap_err().to_string();
            assert!(error.contains("does not hold the lease"), "{error}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_is_given_up_on() {
        let server = service_fn(|_| pending::<Result<Response<Body>, BoxError>>());
        let client = wrap(Client::new(server, "default"), with_deadline);
        let error = client
            .send(request(Method::GET))
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains("did not answer within 30s"), "{error}");
    }
}
