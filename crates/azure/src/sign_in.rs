//! Signing in to Entra, and keeping the token fresh.

mod credential;
mod token_endpoint;
mod tokens;

pub use self::credential::{Secret, SignIn};
pub(crate) use self::tokens::{Token, Tokens};
