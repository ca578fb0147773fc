//! The reasons for which a path is not published, and the one message that lists them all.

use std::fmt;
use std::path::PathBuf;

/// The paths that a message names for each reason. The error value holds them all.
const MAX_SHOWN: usize = 1000;

/// Why a path is not published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Objection {
    /// It holds the private key of the signer, or of one of the signer's issuers.
    SigningKey,
    /// It holds some other private key.
    PrivateKey,
    /// Its name is that of a well-known holder of secrets, such as `.env` or `.git`.
    KnownSecret,
    /// The previous version excluded it.
    ExcludedBefore,
    /// It is a link whose target may be outside the directory.
    OutwardLink,
    /// It is a link that was to be followed, and leads to nothing.
    BrokenLink,
    /// It is a link that was to be followed, and leads to a folder that holds it.
    LinkLoop,
    /// It is a socket, pipe or device.
    SpecialFile,
    /// It is a file that does not hold as many bytes as its size states, as under `/proc`.
    FalseSize,
    /// Its path is too long or too deep for a listing.
    Unlistable,
}

impl Objection {
    /// What is said of one path, what of several, and the remedy.
    fn wording(self) -> [&'static str; 3] {
        const EXCLUDE: &str = "give --exclude";
        const ALLOW: &str = "give --exclude, or --allow-private with its path to publish anyway";
        match self {
            Self::SigningKey => [
                "holds the signing key or an issuer's",
                "hold the signing key or an issuer's",
                "move the key away, or give --exclude",
            ],
            Self::PrivateKey => ["holds a private key", "hold private keys", ALLOW],
            Self::KnownSecret => ["usually holds secrets", "usually hold secrets", ALLOW],
            Self::ExcludedBefore => {
                ["was excluded from the last version", "were excluded from the last version", ALLOW]
            }
            Self::OutwardLink => [
                "is a link that may lead out of the directory",
                "are links that may lead out of the directory",
                "give --exclude or --dereference",
            ],
            Self::BrokenLink => ["cannot be followed", "cannot be followed", EXCLUDE],
            Self::LinkLoop => {
                ["leads back to a folder above it", "lead back to folders above them", EXCLUDE]
            }
            Self::SpecialFile => {
                ["is a socket, pipe or device", "are sockets, pipes or devices", EXCLUDE]
            }
            Self::FalseSize => [
                "does not hold the size that it states",
                "do not hold the sizes that they state",
                "publish a copy, or pipe the content to `put -`",
            ],
            Self::Unlistable => [
                "is over 3,072 bytes or 256 levels, or has an unusable name",
                "are over 3,072 bytes or 256 levels, or have unusable names",
                EXCLUDE,
            ],
        }
    }
}

/// Every path that stands in the way of signing, sorted by reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Objections {
    /// Each reason with its path.
    pub paths: Vec<(Objection, PathBuf)>,
}

impl Objections {
    /// Fails unless `paths` is empty.
    pub(crate) fn check(paths: impl IntoIterator<Item = (Objection, PathBuf)>) -> Result<(), Self> {
        let mut paths = Vec::from_iter(paths);
        paths.sort();
        paths.dedup();
        if paths.is_empty() { Ok(()) } else { Err(Self { paths }) }
    }
}

impl fmt::Display for Objections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing is published")?;
        for (number, group) in self.paths.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let shown = group.iter().take(MAX_SHOWN).map(|(_, path)| format!("{path:?}"));
            let separator = if number == 0 { ':' } else { ';' };
            write!(f, "{separator} {}", Vec::from_iter(shown).join(", "))?;
            if group.len() > MAX_SHOWN {
                write!(f, " and {} more", group.len() - MAX_SHOWN)?;
            }
            let [one, several, remedy] = group[0].0.wording();
            write!(f, " {} ({remedy})", if group.len() == 1 { one } else { several })?;
        }
        Ok(())
    }
}

impl std::error::Error for Objections {}
