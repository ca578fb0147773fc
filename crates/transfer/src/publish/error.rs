//! Why publishing was refused.

use std::path::PathBuf;

use ndnseal_security::Fault;

/// Why content cannot be signed or served. Paths are shown quoted and escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// Exclusions were given for something that is not a directory.
    #[error("{path:?} is not a directory, so there is nothing to exclude")]
    NothingToExclude {
        /// What was to be signed.
        path: PathBuf,
    },
}

impl PublishError {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::NothingToExclude { .. } => Fault::Usage,
        }
    }
}
