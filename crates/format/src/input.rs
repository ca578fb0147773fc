//! How a decoder gets at bytes that are too many to pass at once.

use crate::Error;

/// Stored bytes that the caller reads on a decoder's behalf. A byte slice is one.
pub trait Input {
    /// What reading and decoding fail with.
    type Error;

    /// Fills `buffer` from `offset`, with zeros past the end. Returns true if no byte was missing.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Self::Error>;

    /// Converts a decoding error, typically by adding the name of the file.
    fn refuse(&self, error: Error) -> Self::Error;
}

impl Input for [u8] {
    type Error = Error;

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        let rest = usize::try_from(offset).ok().and_then(|at| self.get(at..)).unwrap_or_default();
        let (present, missing) = buffer.split_at_mut(rest.len().min(buffer.len()));
        present.copy_from_slice(&rest[..present.len()]);
        missing.fill(0);
        Ok(missing.is_empty())
    }

    fn refuse(&self, error: Error) -> Error {
        error
    }
}
