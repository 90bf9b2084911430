//! Checks each page of a list before the SDK sees it.

use azbind_core::azure::Failure;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::http::malformed;

const MAX_PAGES: usize = 1000;
const MAX_EMPTY_PAGES: usize = 100;

/// The SDK takes any JSON object for an empty list, fails a page for one entry that it cannot
/// read, and follows next links for ever.
pub(super) struct Paging {
    is_readable: fn(&RawValue) -> bool,
    /// All pages, and the empty ones.
    seen: Mutex<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    #[serde(borrow)]
    value: Vec<&'a RawValue>,
    next_link: Option<String>,
}

impl Paging {
    pub fn of<T: DeserializeOwned>() -> Self {
        Self {
            is_readable: |entry| serde_json::from_str::<T>(entry.get()).is_ok(),
            seen: Mutex::default(),
        }
    }

    pub fn check(&self, body: Bytes) -> Result<Bytes, Failure> {
        let not_a_list = |_| malformed("it is not a list");
        let mut page: Page<'_> = serde_json::from_slice(&body).map_err(not_a_list)?;
        let entries = page.value.len();
        let (pages, empty) = &mut *self.seen.lock();
        *pages += 1;
        *empty += usize::from(entries == 0);
        if *pages > MAX_PAGES || *empty > MAX_EMPTY_PAGES {
            return Err(malformed("its pages never end"));
        }
        page.value.retain(|entry| (self.is_readable)(entry));
        if page.value.len() == entries {
            return Ok(body);
        }
        Ok(serde_json::to_vec(&page).map_err(not_a_list)?.into())
    }
}

#[cfg(test)]
mod tests {
    use azure_mgmt_msi::models::FederatedIdentityCredential;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_entry_that_the_sdk_cannot_read_is_left_out_of_its_page() {
        let plain = json!({"properties": {"issuer": "i", "subject": "s", "audiences": []}});
        let flexible = json!({"properties": {"issuer": "i", "subject": null, "audiences": []}});
        let page = json!({"value": [flexible, plain], "nextLink": "next"});
        let body = Paging::of::<FederatedIdentityCredential>().check(page.to_string().into());
        let kept: Value = serde_json::from_slice(&body.unwrap()).unwrap();
        assert_eq!(kept, json!({"value": [plain], "nextLink": "next"}));
    }
}
