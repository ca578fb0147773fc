use alloc::string::String;

/// Why bytes are not a well-formed packet or element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The input ends inside an element.
    #[error("it ends in the middle of an element")]
    Truncated,
    /// Bytes follow the last element.
    #[error("bytes follow its last element")]
    TrailingBytes,
    /// A TLV-TYPE or TLV-LENGTH is out of range, or longer than it need be.
    #[error("a TLV type or length is out of range or not in its shortest form")]
    BadNumber,
    /// A required element, of this type, is absent.
    #[error("element {0} is missing")]
    Missing(u32),
    /// A critical element, of this type, is unknown, repeated or out of order.
    #[error("critical element {0} is unknown or out of place")]
    Unexpected(u32),
    /// An element of this type holds a value that it may not.
    #[error("element {0} has an invalid value")]
    Invalid(u32),
}

/// Why text is not an NDN name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("name component {component:?} {problem}")]
pub struct UriError {
    pub(crate) component: String,
    pub(crate) problem: &'static str,
}
