//! What the signature schemes take besides a key.

use core::fmt;

use crate::Error;

/// Whether a signature takes fresh randomness.
#[derive(Clone, Copy)]
pub enum Randomness<'a> {
    /// Mixes in 32 fresh random bytes, which blunts fault and side-channel attacks. Prefer this.
    Hedged(&'a [u8; 32]),
    /// The same key, context and message always give the same signature.
    Deterministic,
}

impl fmt::Debug for Randomness<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hedged(_) => "Hedged(..)",
            Self::Deterministic => "Deterministic",
        })
    }
}

/// M′ of FIPS 204 and FIPS 205, kept in pieces so that the message is never copied.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    header: Option<[u8; 2]>,
    context: &'a [u8],
    body: &'a [u8],
}

impl<'a> Message<'a> {
    /// M′ = 0 ‖ len(context) ‖ context ‖ body.
    pub(crate) fn external(body: &'a [u8], context: &'a [u8]) -> Result<Self, Error> {
        let actual = context.len();
        let len = u8::try_from(actual).map_err(|_| Error::ContextTooLong { actual })?;
        Ok(Self { header: Some([0, len]), context, body })
    }

    /// M′ = body.
    pub(crate) fn internal(body: &'a [u8]) -> Self {
        Self { header: None, context: &[], body }
    }

    pub(crate) fn parts(&self) -> [&[u8]; 3] {
        [self.header.as_ref().map_or(&[], |header| header), self.context, self.body]
    }
}

/// Feeds a piece of any size to BLAKE3, on several threads when that is allowed and pays.
pub(crate) fn absorb(hasher: &mut blake3::Hasher, bytes: &[u8]) {
    // The break-even point that the documentation of `update_rayon` gives.
    #[cfg(feature = "rayon")]
    if bytes.len() >= 128 * 1024 {
        hasher.update_rayon(bytes);
        return;
    }
    hasher.update(bytes);
}
