//! Why a command failed: one sentence, and the exit status that scripts go by.

use std::fmt::Display;
use std::path::Path;

use ndnseal_security::Fault;
use ndnseal_transfer::{ContentError, FileError};
use serde_json::{Value, json};

use crate::output::paths;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// `None` for an interruption by a signal.
    fault: Option<Fault>,
    pub(crate) message: String,
    /// Further fields for `--json`.
    pub(crate) details: Value,
}

impl Failure {
    pub(crate) fn new(fault: Fault, message: impl Display) -> Self {
        Self { fault: Some(fault), message: message.to_string(), details: json!({}) }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Fault::Usage, message)
    }

    pub(crate) fn io(action: &'static str, path: &Path, error: std::io::Error) -> Self {
        FileError::Io(action, path.into(), error).into()
    }

    pub(crate) fn interrupted(message: impl Display) -> Self {
        Self { fault: None, ..Self::usage(message) }
    }

    pub(crate) fn status(&self) -> u8 {
        match self.fault {
            Some(Fault::Usage) => 2,
            Some(Fault::Verification) => 3,
            Some(Fault::Network) => 4,
            Some(_) => 1,
            // What shells report for Ctrl-C.
            None => 130,
        }
    }
}

impl From<ndnseal_transfer::Error> for Failure {
    fn from(error: ndnseal_transfer::Error) -> Self {
        use ndnseal_transfer::Error;
        match error {
            Error::Content(ContentError::Damaged(_, ref damage)) => {
                let ranges: Value = damage
                    .ranges
                    .iter()
                    .map(|range| json!([range.start, range.end.saturating_sub(1)]))
                    .collect();
                let details = json!({
                    "damaged": ranges,
                    "changed": paths(&damage.changed),
                    "missing": paths(&damage.missing),
                    "extra": paths(&damage.extra),
                });
                Self { details, ..Self::new(error.fault(), error) }
            }
            _ if error.is_not_found() => {
                Self { details: json!({"not_found": true}), ..Self::new(error.fault(), error) }
            }
            _ => Self::new(error.fault(), error),
        }
    }
}

impl From<ContentError> for Failure {
    fn from(error: ContentError) -> Self {
        ndnseal_transfer::Error::from(error).into()
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        ndnseal_transfer::Error::from(error).into()
    }
}

impl From<ndnseal_security::Error> for Failure {
    fn from(error: ndnseal_security::Error) -> Self {
        Self::new(error.fault(), error)
    }
}

impl From<ndnseal_net::Error> for Failure {
    fn from(error: ndnseal_net::Error) -> Self {
        ndnseal_transfer::Error::from(error).into()
    }
}
