//! Accepts connections and hands each request to the service that it is meant for.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{
    arm, control, entra,
    simulator::Simulator,
    wire::{Reply, Request},
};

/// ARM's own limit on a request.
const MAX_BODY_BYTES: usize = 4 << 20;

pub async fn serve(listener: TcpListener, acceptor: TlsAcceptor, simulator: Arc<Simulator>) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                let connection = converse(socket, acceptor.clone(), simulator.clone());
                tokio::spawn(async {
                    if let Err(error) = connection.await {
                        tracing::debug!(%error, "connection ended");
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(
    socket: TcpStream,
    acceptor: TlsAcceptor,
    simulator: Arc<Simulator>,
) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let stream = acceptor.accept(socket).await?;
    let service = service_fn(|request| respond(simulator.clone(), request));
    Ok(http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

async fn respond(
    simulator: Arc<Simulator>,
    request: http::Request<Incoming>,
) -> anyhow::Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let reply = match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) => {
            let request = Request {
                method: head.method,
                uri: head.uri,
                headers: head.headers,
                body: body.to_bytes(),
            };
            // In a task of its own, because Azure finishes a write whose caller has gone.
            tokio::spawn(dispatch(simulator, request)).await?
        }
        Err(_) => Reply::empty(413),
    };
    let mut response = http::Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    Ok(response.body(reply.body.into())?)
}

async fn dispatch(simulator: Arc<Simulator>, request: Request) -> Reply {
    let segments = request.segments();
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    if let ["_sim", rest @ ..] = segments.as_slice() {
        control::handle(&simulator, &request, rest)
    } else if let Some(endpoint) = entra::Endpoint::at(&segments) {
        entra::handle(&simulator, &request, endpoint).await
    } else {
        arm::handle(&simulator, &request, &segments).await
    }
}
