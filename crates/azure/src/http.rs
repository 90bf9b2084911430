//! HTTPS with deadlines and a bound on replies. No redirect is ever followed.

use std::{error::Error, iter, time::Duration};

use azbind_core::azure::{Failure, FailureKind};
use bytes::Bytes;
use reqwest::{Certificate, Client, RequestBuilder, header::HeaderMap, redirect};

use crate::options::{Options, SetupError};

/// Resource Manager gives up on a provider after 60 s, and says so.
const DEADLINE: Duration = Duration::from_secs(70);
const LEAST_DEADLINE: Duration = Duration::from_secs(10);
/// Twice what Resource Manager passes on.
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(crate) struct Http {
    /// Honours `HTTPS_PROXY` and `NO_PROXY`.
    pub proxied: Client,
    /// For the node's own token endpoint: through a proxy, it would be the proxy's.
    pub direct: Client,
}

impl Http {
    pub fn new(options: &Options, clock_speed: f64) -> Result<Self, SetupError> {
        // This fails only when a provider is installed already.
        #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let roots = match &options.ca_bundle {
            None => Vec::new(),
            Some(pem) => Certificate::from_pem_bundle(pem)
                .ok()
                .filter(|roots| !roots.is_empty())
                .ok_or(SetupError::CaBundle)?,
        };
        let builder = || {
            Client::builder()
                .user_agent(concat!("azbind/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .tls_certs_merge(roots.clone())
                .connect_timeout(LEAST_DEADLINE)
                .timeout(
                    DEADLINE
                        .div_f64(clock_speed)
                        .clamp(LEAST_DEADLINE, DEADLINE),
                )
                .pool_max_idle_per_host(16)
        };
        let failed = |error| SetupError::Https(root_cause(&error));
        Ok(Self {
            proxied: builder().https_only(true).build().map_err(failed)?,
            direct: builder().no_proxy().build().map_err(failed)?,
        })
    }
}

/// A whole response.
pub(crate) struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl HttpResponse {
    pub async fn fetch(request: RequestBuilder) -> Result<Self, Failure> {
        let mut response = request.send().await.map_err(network_failure)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(network_failure)? {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(malformed("it is larger than 16 MiB"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Self {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body: body.into(),
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        // Graph's can have a fraction.
        let seconds: f64 = self.header("retry-after")?.trim().parse().ok()?;
        Duration::try_from_secs_f64(seconds.clamp(0.0, MAX_RETRY_AFTER.as_secs_f64())).ok()
    }
}

pub(crate) fn malformed(why: &str) -> Failure {
    let detail = format!("Azure's reply makes no sense: {why}");
    Failure::new(FailureKind::Unavailable, detail)
}

fn network_failure(error: reqwest::Error) -> Failure {
    let host = error.url().and_then(|url| url.host_str());
    let host = host.unwrap_or("Azure");
    let detail = if error.is_timeout() {
        format!("{host} did not answer in time")
    } else if error.is_connect() {
        format!("cannot connect to {host}: {}", root_cause(&error))
    } else {
        format!("the request to {host} broke off: {}", root_cause(&error))
    };
    Failure::new(FailureKind::Unavailable, crate::scrub::scrub(&detail))
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    /// Serves one response, and refuses any further connection.
    async fn answer(response: String) -> Result<HttpResponse, Failure> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert_ne!(stream.read(&mut [0; 4096]).await.unwrap(), 0);
            _ = stream.write_all(response.as_bytes()).await;
        });
        HttpResponse::fetch(Http::new(&Options::default(), 1.0).unwrap().direct.get(url)).await
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed() {
        let redirect = "HTTP/1.1 307 \r\nlocation: /other\r\ncontent-length: 0\r\n\r\n";
        assert_eq!(answer(redirect.into()).await.unwrap().status, 307);
    }

    #[tokio::test]
    async fn retry_after_may_have_a_fraction_and_is_bounded() {
        for (header, millis) in [
            ("2", Some(2000)),
            ("1.25", Some(1250)),
            ("1e99", Some(3_600_000)),
            ("NaN", None),
            ("soon", None),
        ] {
            let response =
                format!("HTTP/1.1 429 \r\nretry-after: {header}\r\ncontent-length: 0\r\n\r\n");
            let wait = answer(response).await.unwrap().retry_after();
            assert_eq!(wait, millis.map(Duration::from_millis), "{header}");
        }
    }

    #[tokio::test]
    async fn a_body_is_bounded() {
        let huge = format!("HTTP/1.1 200 \r\n\r\n{}", " ".repeat(MAX_BODY_BYTES + 1));
        assert!(
            answer(huge)
                .await
                .err()
                .unwrap()
                .detail
                .contains("larger than")
        );
    }
}
