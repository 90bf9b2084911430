//! The methods of release 0.1.0 that the product no longer uses.

#![deprecated = "kept for programs written against 0.1.0"]
#![allow(deprecated)]

use azbind_core::{
    arm::Scope,
    azure::{Call, Failure, Reply, Tags},
};

use crate::{pace::Caller, session::Session};

impl Session {
    pub async fn perform(&self, call: &Call, caller: &Caller) -> Result<Reply, Failure> {
        let response = match call.clone().into_read() {
            Ok(read) => self.read(&read, caller).await,
            Err(write) => self.write(&write, caller).await,
        };
        response.map(Reply::from)
    }

    /// Creates a resource group. Look first: on an existing one, this drops the tags.
    pub async fn create_group(&self, group: &Scope, location: &str) -> Result<(), Failure> {
        self.create_tagged_group(group, location, &Tags::new())
            .await
    }
}
