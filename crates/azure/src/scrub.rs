//! Makes Azure's words fit for status: the same for the same fault, short, and free of tokens.

const MAX_BYTES: usize = 900;

/// The word before "id" where what follows differs with every request.
const TRACING: [&str; 6] = [
    "activity",
    "correlation",
    "operation",
    "request",
    "trace",
    "tracking",
];

pub(crate) fn scrub(text: &str) -> String {
    // Entra ends every description with a trace id, a correlation id and the time.
    let text = text.split("Trace ID:").next().unwrap_or_default();
    let mut words = Vec::new();
    let mut label = String::new();
    for word in text.split_whitespace() {
        let bare = word.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        if word.contains("eyJ") && word.matches('.').count() >= 2 {
            words.push("[token]");
        } else if holds_time(word) {
            words.push("[time]");
        } else if names_tracing_id(&label) && bare.contains(|c: char| c.is_ascii_digit()) {
            words.push("[id]");
        } else {
            words.push(word);
        }
        label.extend(bare.chars().filter(char::is_ascii_alphanumeric));
        label.make_ascii_lowercase();
    }
    words.dedup_by(|a, b| a == b && *a == "[time]");
    let mut scrubbed = words.join(" ");
    scrubbed.truncate(scrubbed.floor_char_boundary(MAX_BYTES));
    scrubbed.trim_end_matches('.').into()
}

fn names_tracing_id(label: &str) -> bool {
    let kind = label.strip_suffix("id");
    kind.is_some_and(|kind| TRACING.iter().any(|word| kind.ends_with(word)))
}

/// Whether the word holds something like `9:41:07`.
fn holds_time(word: &str) -> bool {
    word.as_bytes().windows(7).any(|window| {
        matches!(window, [h, b':', m, n, b':', s, t] if [h, m, n, s, t].iter().all(|b| b.is_ascii_digit()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_what_differs_between_requests() {
        for (text, expected) in [
            (
                "AADSTS700024: Not valid. Current time: 2026-01-02T03:04:05.678Z, expiry \
                 2026-01-02T01:00:00Z.\r\nTrace ID: 1\r\nTimestamp: 2026-01-02 03:04:05Z",
                "AADSTS700024: Not valid. Current time: [time] expiry [time]",
            ),
            (
                "Failed. Tracking id: '0f8e1c2a-77aa'. CorrelationId: 9c1d.",
                "Failed. Tracking id: [id] CorrelationId: [id]",
            ),
            ("Bad token 'eyJhbGc.eyJzdWI.c2ln'", "Bad token [token]"),
            (
                "The client with object id '1234' may not.",
                "The client with object id '1234' may not",
            ),
        ] {
            assert_eq!(scrub(text), expected);
        }
    }

    #[test]
    fn cuts_long_text_between_characters() {
        assert_eq!(scrub(&format!("a{}", "é".repeat(999))).len(), MAX_BYTES - 1);
    }
}
