//! How a judge reports.

/// The error describes a broken promise.
pub type Verdict = Result<(), String>;

/// Ends the history with a violation unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($violation:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)+));
        }
    };
}

pub(crate) use ensure;
