//! The state that all requests share.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    arm::limits::Limits,
    clock::Clock,
    entra::{issuers::Issuers, signer::Signer},
    faults::Faults,
    graph::limits::GraphLimits,
    journal::{CallEntry, Journal, TokenEntry},
    settings::Settings,
    world::{Moment, World, new_guid},
};

pub struct Simulator {
    settings: Mutex<Arc<Settings>>,
    pub clock: Clock,
    pub world: Mutex<World>,
    pub limits: Mutex<Limits>,
    pub graph_limits: Mutex<GraphLimits>,
    /// The objects that take one write at a time, and have one now.
    pub writers: Mutex<HashSet<String>>,
    pub faults: Faults,
    pub issuers: Issuers,
    pub signer: Signer,
    /// The secret that the managed-identity endpoint asks for.
    pub identity_header: String,
    pub call_log: Journal<CallEntry>,
    pub token_log: Journal<TokenEntry>,
}

impl Simulator {
    pub fn new(settings: Settings, issuers: Issuers) -> anyhow::Result<Self> {
        Ok(Self {
            clock: Clock::new(settings.clock_speed),
            settings: Mutex::new(Arc::new(settings)),
            world: Mutex::new(World::new()?),
            limits: Mutex::default(),
            graph_limits: Mutex::default(),
            writers: Mutex::default(),
            faults: Faults::default(),
            issuers,
            signer: Signer::new(),
            identity_header: new_guid(),
            call_log: Journal::new(),
            token_log: Journal::new(),
        })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    pub fn patch_settings(&self, patch: Value) -> anyhow::Result<Arc<Settings>> {
        let mut settings = self.settings.lock();
        *settings = Arc::new(settings.patched(patch)?);
        self.clock.set_speed(settings.clock_speed);
        Ok(settings.clone())
    }

    pub fn moment(&self) -> Moment {
        Moment {
            now: self.clock.now(),
            lag: self.settings().lag,
        }
    }
}
