//! Keeps one access token fresh.

use std::{sync::Arc, time::Duration};

use azbind_core::{
    arm::{ClientId, TenantId},
    azure::{Failure, FailureKind},
};
use azure_core::{credentials::AccessToken, time::OffsetDateTime};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::credential::SignIn;
use crate::shared::Shared;

const DEADLINE: Duration = Duration::from_secs(30);
/// How long a failed sign-in answers for everybody.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);
const LEAST_FAILURE_MEMORY: Duration = Duration::from_millis(500);

pub(crate) struct Token {
    pub bearer: String,
    /// Nil when neither the credential nor the token names it.
    pub tenant: TenantId,
    pub client: Option<ClientId>,
    pub asked_at: Instant,
    renew_at: Instant,
    usable_until: Instant,
}

pub(crate) struct Tokens {
    azure: Arc<Shared>,
    sign_in: SignIn,
    authority_host: String,
    audience: String,
    current: Mutex<Option<Arc<Token>>>,
    /// Held while signing in. Remembers a failure, and until when.
    flight: Arc<tokio::sync::Mutex<Option<(Failure, Instant)>>>,
}

impl Tokens {
    pub fn new(
        azure: Arc<Shared>,
        sign_in: SignIn,
        authority_host: &str,
        audience: &str,
    ) -> Arc<Self> {
        Arc::new(Self {
            azure,
            sign_in,
            authority_host: authority_host.into(),
            audience: audience.into(),
            current: Mutex::default(),
            flight: Arc::default(),
        })
    }

    pub async fn get(self: &Arc<Self>) -> Result<Arc<Token>, Failure> {
        if let Some(token) = self.usable() {
            // Nobody waits for a renewal, and its failure costs nothing while this token lasts.
            if Instant::now() >= token.renew_at
                && let Ok(mut flight) = self.flight.clone().try_lock_owned()
            {
                let this = self.clone();
                tokio::spawn(async move { this.renew(&mut flight).await.map(drop) });
            }
            return Ok(token);
        }
        let mut flight = self.flight.lock().await;
        match self.usable() {
            Some(token) => Ok(token),
            None => self.renew(&mut flight).await,
        }
    }

    /// Forgets a token that was refused.
    pub fn discard(&self, refused: &Arc<Token>) {
        let mut current = self.current.lock();
        current.take_if(|token| Arc::ptr_eq(token, refused));
    }

    /// As configured, or else as the current token says.
    pub fn client_id(&self) -> Option<ClientId> {
        let (_, configured) = self.sign_in.ids();
        configured.or_else(|| self.current.lock().as_ref()?.client)
    }

    fn usable(&self) -> Option<Arc<Token>> {
        let current = self.current.lock().clone();
        current.filter(|token| Instant::now() < token.usable_until)
    }

    async fn renew(&self, failed: &mut Option<(Failure, Instant)>) -> Result<Arc<Token>, Failure> {
        if let Some((failure, until)) = failed
            && Instant::now() < *until
        {
            return Err(failure.clone());
        }
        let asked = Instant::now();
        let exchange =
            self.sign_in
                .exchange(&self.azure.http, &self.authority_host, &self.audience);
        let late = |_| {
            Err(Failure::new(
                FailureKind::Unavailable,
                "signing in took too long",
            ))
        };
        match timeout(DEADLINE, exchange).await.unwrap_or_else(late) {
            Ok(access) => {
                let token = Arc::new(Token::new(&access, &self.sign_in, asked));
                *self.current.lock() = Some(token.clone());
                Ok(token)
            }
            Err(failure) => {
                let memory = self.azure.paced(FAILURE_MEMORY).max(LEAST_FAILURE_MEMORY);
                let memory = memory.max(failure.retry_after.unwrap_or_default());
                *failed = Some((failure.clone(), Instant::now() + memory));
                Err(failure)
            }
        }
    }
}

/// Read without verification: they only label rate limits and status.
#[derive(Default, Deserialize)]
struct Claims {
    tid: Option<Uuid>,
    #[serde(alias = "azp")]
    appid: Option<Uuid>,
}

impl Claims {
    fn of(token: &str) -> Option<Self> {
        let payload = BASE64_URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?)
            .ok()?;
        serde_json::from_slice(&payload).ok()
    }
}

impl Token {
    fn new(access: &AccessToken, sign_in: &SignIn, asked: Instant) -> Self {
        let lifetime = access.expires_on - OffsetDateTime::now_utc();
        let lifetime = Duration::try_from(lifetime).unwrap_or_default();
        // Entra counts in whole seconds, so a token can end a second sooner than it says;
        // and the request still has to travel.
        let margin = (lifetime / 10)
            .max(Duration::from_secs(2))
            .min(lifetime / 2);
        let claims = Claims::of(access.token.secret()).unwrap_or_default();
        let (tenant, _) = sign_in.ids();
        Self {
            bearer: access.token.secret().into(),
            tenant: tenant.unwrap_or(TenantId(claims.tid.unwrap_or_default())),
            client: claims.appid.map(ClientId),
            asked_at: asked,
            renew_at: asked + lifetime / 2,
            usable_until: asked + (lifetime - margin),
        }
    }
}
