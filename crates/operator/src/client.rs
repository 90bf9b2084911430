//! The Kubernetes client, and the limits that every call passes through.

use std::time::Duration;

use anyhow::Context as _;
use http::{Method, Request, Response};
use kube::{Client, Config, client::Body};
use tower::{BoxError, service_fn};

use crate::leader::Leadership;

/// Longer than the ten seconds that an admission webhook has by default.
const DEADLINE: Duration = Duration::from_secs(30);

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

/// A client that refuses every write while this replica does not lead.
pub(crate) fn fenced(client: Client, leadership: Leadership) -> Client {
    wrap(client, move |client, request| {
        let leadership = leadership.clone();
        async move {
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
