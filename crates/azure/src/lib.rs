//! Credentials, calls and pacing for Azure Resource Manager.
