//! Histories about the ledger. The judges of the random ones watch over these too.
