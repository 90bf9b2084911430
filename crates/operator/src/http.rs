//! Probes and metrics.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Context as _;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::{net::TcpListener, sync::SetOnce};

use crate::{context::Context, leader::Leadership};

const PORT: u16 = 8080;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Set once the caches are loaded, which makes a replica fit to take over.
pub(crate) type Loaded = Arc<SetOnce<(Arc<Context>, Leadership)>>;

pub(crate) async fn listen(address: Option<SocketAddr>) -> anyhow::Result<TcpListener> {
    // The first takes both IP families; the second is for nodes without IPv6.
    let everywhere = [
        (Ipv6Addr::UNSPECIFIED, PORT).into(),
        (Ipv4Addr::UNSPECIFIED, PORT).into(),
    ];
    let addresses = address
        .as_ref()
        .map_or(&everywhere[..], std::slice::from_ref);
    let port = address.map_or(PORT, |address| address.port());
    TcpListener::bind(addresses)
        .await
        .with_context(|| format!("cannot listen on port {port}: choose another --http-address"))
}

pub(crate) async fn serve(listener: TcpListener, loaded: Loaded) -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(loaded);
    Ok(axum::serve(listener, routes).await?)
}

async fn ready(State(loaded): State<Loaded>) -> Response {
    let Some((cx, _)) = loaded.get() else {
        return loading();
    };
    let stale = cx.cache_health().filter(|&(_, is_current)| !is_current);
    let stale: Vec<_> = stale.map(|(kind, _)| kind).collect();
    if stale.is_empty() {
        return "ok\n".into_response();
    }
    let text = format!(
        "the watch on {} is failing; see the log\n",
        stale.join(", ")
    );
    (StatusCode::SERVICE_UNAVAILABLE, text).into_response()
}

async fn metrics(State(loaded): State<Loaded>) -> Response {
    let Some((cx, leadership)) = loaded.get() else {
        return loading();
    };
    let leading = leadership.is_held().then_some(&cx.cache);
    match cx.metrics.render(leading, cx.cache_health()) {
        Ok(page) => ([(CONTENT_TYPE, OPEN_METRICS)], page).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn loading() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "the caches are loading\n").into_response()
}
