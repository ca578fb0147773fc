//! Why a download cannot be done as it was asked for.

use std::io;
use std::path::PathBuf;

use ndnseal_packet::Name;
use ndnseal_security::Fault;

use crate::output::Conflicts;

/// A request that has no meaning, an output that cannot be written safely, or a publisher's false claim.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum DownloadError {
    #[error("{name} is not a directory: it is a file, with no paths to list or choose from")]
    NotADirectory { name: Name },
    #[error(
        "{name} is a directory, which cannot go to a pipe and has no byte ranges; choose exactly one file in it"
    )]
    NotOneFile { name: Name },
    #[error("the directory has no {path:?}; list it to see what it has")]
    NotListed { path: PathBuf },
    #[error(
        "{path:?} is a folder in {name}, and not a file; fetch the directory, and choose only that path"
    )]
    NotAFile { name: Name, path: PathBuf },
    #[error("{path:?} is one file, with no paths to choose or exclude; give the directory's name")]
    PatternsInFile { path: PathBuf },
    #[error("{glob:?} is neither a listed path nor a valid glob; check its brackets and braces")]
    BadGlob { glob: PathBuf },
    #[error("the range starts at byte {start}, past the end of the file's {size} bytes")]
    RangePastEnd { start: u64, size: u64 },
    #[error("{name} is not a live stream; fetch it without following")]
    NotAStream { name: Name },

    #[error(
        "the seal of {name} covers the whole, so it cannot be saved with a part, an addition or an update; to keep a mirror, use a repository"
    )]
    SealOfPart { name: Name },
    #[error("the seal of {name} covers the ciphertext, so it cannot be saved with the plaintext")]
    SealOfPlaintext { name: Name },
    #[error(
        "{name} is a live stream, whose seal holds every checkpoint and not only this one; copy its file and seal instead"
    )]
    SealOfStream { name: Name },
    #[error(
        "an update, a dry run, or a download that saves its seal cannot go to a pipe; give a path"
    )]
    NeedsPath,
    #[error("a range is no version of a file, so it cannot be kept up to date; fetch it anew")]
    UpdateOfRange,
    #[error(
        "{name} is encrypted, and fetching only its changes would show where they are; fetch it without --reuse"
    )]
    ReuseOfSecret { name: Name },
    #[error(
        "{name} has a signature on each segment, and no proofs to compare an older copy with; fetch it without one"
    )]
    ReuseWithoutProofs { name: Name },

    #[error(
        "the cache holds whole files as they were signed, and no ranges, seals or additions; fetch those to a path of their own"
    )]
    NotCacheable,
    #[error(
        "{path:?} is in the shared cache, which is read-only; fetch through the cache again, or choose another path"
    )]
    InCache { path: PathBuf },

    #[error("{path:?} is not a {kind}, so a {kind} does not replace it; choose another path")]
    OtherKind { path: PathBuf, kind: &'static str },
    #[error(
        "{path:?} is or holds the working directory, and would be replaced whole; name a new folder, or add to this one"
    )]
    WorkingDirectory { path: PathBuf },
    #[error(
        "{path:?} would be replaced whole, and another file system is mounted at {mount:?}; unmount it, or add to the folder"
    )]
    HoldsMount { path: PathBuf, mount: PathBuf },
    #[error(
        "the directory has {listed:?}, a name that we need for work inside {path:?}; fetch into a new folder within it"
    )]
    ReservedName { path: PathBuf, listed: PathBuf },
    #[error(
        "the link {link:?} cannot be made in {path:?} ({cause}); choose a file system that has symbolic links, or allow missing links"
    )]
    NoLinks { path: PathBuf, link: PathBuf, cause: io::Error },
    #[error(
        "{path:?} collides with another path on this file system; choose one that tells them apart"
    )]
    Collision { path: PathBuf },

    #[error(transparent)]
    Conflicts(#[from] Conflicts),
    #[error(
        "{path:?} says that this is a copy of {had}; choose another path, or delete that file to start anew"
    )]
    OtherPublication { path: PathBuf, had: Name },
    #[error(
        "{name} is a file, and {path:?} is a copy of a version that was a directory; remove that folder, or choose another path"
    )]
    NowAFile { name: Name, path: PathBuf },
    #[error(
        "{path:?}, which remembers the version of this copy, is damaged; delete it to start anew"
    )]
    DamagedRecord { path: PathBuf },
    #[error(
        "{path:?}, which remembers the version of this copy, is of a later format; upgrade ndnseal"
    )]
    LaterRecord { path: PathBuf },
    #[error(
        "{offered} is older than {had}, which this copy has been; it may be a rollback, so try another source, or name that version to go back"
    )]
    WouldGoBack { had: Name, offered: Name },
    #[error(
        "{name} is not the content that this copy had under that very version; ask for a new version, or replace the copy whole"
    )]
    SignedTwice { name: Name },

    #[error(
        "{path:?} has no seal at {seal:?}, and no download has left a record of it here; give its seal, or fetch it again"
    )]
    NoRecord { path: PathBuf, seal: PathBuf },
    #[error(
        "{name} has the root {found}, not {wanted}; check the root and the name, or try another source"
    )]
    OtherRoot { name: Name, found: String, wanted: String },
    #[error(
        "no version of {name} on offer has the root {wanted}; check the root, give the name with its version, or try another source"
    )]
    NoSuchRoot { name: Name, wanted: String },

    #[error(
        "{name} is not a signed end, so the stream may be unfinished or cut short; follow it to its end, or allow an unfinished stream"
    )]
    NotEnded { name: Name },
    #[error(
        "the signed segments of {name} do not hash to its root, so its publisher contradicts itself; do not use it"
    )]
    FalseRoot { name: Name },
    #[error(
        "the signed bytes of {path:?} do not have the hash in the signed listing, so the publisher contradicts itself; do not use it"
    )]
    FalseHash { path: PathBuf },
}

impl DownloadError {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::NotEnded { .. }
            | Self::WouldGoBack { .. }
            | Self::Collision { .. }
            | Self::SignedTwice { .. }
            | Self::OtherRoot { .. }
            | Self::NoSuchRoot { .. }
            | Self::FalseRoot { .. }
            | Self::FalseHash { .. } => Fault::Verification,
            Self::HoldsMount { .. }
            | Self::NoLinks { .. }
            | Self::Conflicts(_)
            | Self::DamagedRecord { .. }
            | Self::LaterRecord { .. }
            | Self::NoRecord { .. }
            | Self::ReservedName { .. } => Fault::Local,
            _ => Fault::Usage,
        }
    }
}
