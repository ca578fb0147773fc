//! Why bytes cannot be decoded.

/// Why stored bytes cannot be decoded. The caller knows where they came from, and names the file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes end too early.
    #[error("it is cut short")]
    Truncated,
    /// The bytes contradict their checksum, their format or each other.
    #[error("it is damaged")]
    Damaged,
    /// The bytes do not start with the expected magic number.
    #[error("it is another kind of file")]
    WrongMagic,
    /// The bytes state this format number, which a later release introduced.
    #[error("it is of format {0}, later than this program reads")]
    LaterFormat(u32),
    /// A directory's listing is refused.
    #[error(transparent)]
    Listing(#[from] ListingError),
    /// A manifest or certificate is of a later format.
    #[error(transparent)]
    Security(ndnseal_security::Error),
}

/// What makes a listing malformed or unsafe to extract. Paths in it are quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ListingError(pub String);

impl From<&str> for ListingError {
    fn from(problem: &str) -> Self {
        Self(problem.into())
    }
}
