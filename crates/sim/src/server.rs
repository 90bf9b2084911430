//! Accepts connections and hands each request to the service that it is meant for.

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    arm, control, entra, graph,
    simulator::Simulator,
    wire::{Delivery, Reply, Request},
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
    let mut stream = acceptor.accept(socket).await?;
    // Hyper sends only well-formed replies, so for a broken one it must give the stream back.
    let broken = Mutex::new(None);
    let service = service_fn(|request| async {
        let reply = respond(simulator.clone(), request).await?;
        if reply.delivery == Delivery::Whole {
            return response(reply);
        }
        *broken.lock() = Some(reply);
        bail!("a fault broke the reply")
    });
    let served = http1::Builder::new()
        .serve_connection(TokioIo::new(&mut stream), service)
        .await;
    match broken.into_inner() {
        None => served?,
        Some(reply) if reply.delivery == Delivery::Reset => stream.get_ref().0.set_zero_linger()?,
        Some(Reply { status, body, .. }) => {
            // One byte more than the body, so that an empty one falls short too.
            let length = body.len() + 1;
            let head = format!(
                "HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
            );
            stream
                .write_all(&[head.as_bytes(), &body.as_bytes()[..body.len() / 2]].concat())
                .await?;
            stream.shutdown().await?;
        }
    }
    Ok(())
}

async fn respond(
    simulator: Arc<Simulator>,
    request: http::Request<Incoming>,
) -> anyhow::Result<Reply> {
    let (head, body) = request.into_parts();
    let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
        return Ok(Reply::empty(413));
    };
    let request = Request {
        method: head.method,
        uri: head.uri,
        headers: head.headers,
        body: body.to_bytes(),
    };
    // In a task of its own, because Azure finishes a write whose caller has gone.
    Ok(tokio::spawn(dispatch(simulator, request)).await?)
}

fn response(reply: Reply) -> anyhow::Result<http::Response<Full<Bytes>>> {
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
    } else if let [version @ ("v1.0" | "beta"), rest @ ..] = segments.as_slice() {
        graph::handle(&simulator, &request, version, rest).await
    } else if let Some(endpoint) = entra::Endpoint::at(&segments) {
        entra::handle(&simulator, &request, endpoint).await
    } else {
        arm::handle(&simulator, &request, &segments).await
    }
}
