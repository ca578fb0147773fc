/// Why a key, a signature or a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The context string is longer than 255 bytes.
    #[error("the context has {actual} bytes, and at most 255 are allowed")]
    ContextTooLong {
        /// The length given.
        actual: usize,
    },
    /// The key's length is not that of its parameter set.
    #[error("the key has {actual} bytes where its parameter set has {expected}")]
    KeyLength {
        /// The parameter set's length.
        expected: usize,
        /// The length given.
        actual: usize,
    },
    /// The key has the right length, but key generation cannot have made it.
    #[error("the key holds a value out of range, or its parts do not belong together")]
    MalformedKey,
    /// The signature's length is not that of the key's parameter set.
    #[error("the signature has {actual} bytes where its parameter set has {expected}")]
    SignatureLength {
        /// The parameter set's length.
        expected: usize,
        /// The length given.
        actual: usize,
    },
    /// The signature has the right length, but breaks a rule of its encoding or a bound.
    #[error("the signature is not validly encoded")]
    MalformedSignature,
    /// The signature was not made by this key for this message and context.
    #[error("the signature does not match the key and the message")]
    InvalidSignature,
    /// The ciphertext's length is not that of the key's parameter set.
    #[error("the ciphertext has {actual} bytes where its parameter set has {expected}")]
    CiphertextLength {
        /// The parameter set's length.
        expected: usize,
        /// The length given.
        actual: usize,
    },
    /// Every signing attempt was rejected. On working hardware the chance is below 2⁻²⁵⁶.
    #[error("signing gave up after too many rejected attempts")]
    AttemptsExhausted,
}
