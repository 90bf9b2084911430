//! HTTP requests and replies as plain values.

use bytes::Bytes;
use http::{HeaderMap, Method, Uri};
use percent_encoding::percent_decode_str;
use serde::Serialize;

pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    /// The decoded path segments. Azure tolerates doubled slashes, so empty ones are dropped.
    pub fn segments(&self) -> Vec<String> {
        self.uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned())
            .collect()
    }

    pub fn raw_query(&self) -> &str {
        self.uri.query().unwrap_or_default()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        field(self.raw_query().as_bytes(), name)
    }

    pub fn form(&self, name: &str) -> Option<String> {
        field(&self.body, name)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// This request's URL at `origin`, with one query parameter set.
    pub fn link(&self, origin: &str, name: &str, value: &str) -> String {
        let mut pairs: Vec<&str> = self
            .raw_query()
            .split('&')
            .filter(|pair| field(pair.as_bytes(), name).is_none())
            .collect();
        let added = format!("{name}={value}");
        pairs.push(&added);
        format!("{origin}{}?{}", self.uri.path(), pairs.join("&"))
    }

    /// The simulator's address as this client knows it.
    pub fn origin(&self) -> String {
        format!("https://{}", self.header("host").unwrap_or("localhost"))
    }
}

fn field(encoded: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(encoded)
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value.into_owned())
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// The ARM or AADSTS code in the body, for the log.
    pub error_code: Option<String>,
    pub delivery: Delivery,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Whole,
    /// The connection closes halfway through the body.
    CutShort,
    /// The connection is reset instead.
    Reset,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: String::new(),
            error_code: None,
            delivery: Delivery::Whole,
        }
    }

    pub fn json(status: u16, body: &impl Serialize) -> Self {
        match serde_json::to_string(body) {
            Ok(text) => Self::json_text(status, text),
            Err(error) => Self {
                body: error.to_string(),
                ..Self::empty(500)
            },
        }
    }

    pub fn json_text(status: u16, body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            ..Self::empty(status)
        }
        .header("content-type", "application/json; charset=utf-8")
    }

    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }
}
