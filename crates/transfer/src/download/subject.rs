//! The ways to say which publication a download is of.

use ndnseal_packet::Name;
use ndnseal_security::VerifiedManifest;

use super::Snapshot;

/// A publication: a [`Name`] to open, or a [`VerifiedManifest`] or [`Snapshot`], which pins its version.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Subject<'a> {
    /// The version that the name ends in, or else the newest on offer.
    Name(&'a Name),
    /// One that is open already.
    Manifest(&'a VerifiedManifest),
    /// One whose listing and content key are at hand too.
    Snapshot(&'a Snapshot),
}

impl<'a> From<&'a Name> for Subject<'a> {
    fn from(name: &'a Name) -> Self {
        Self::Name(name)
    }
}

impl<'a> From<&'a VerifiedManifest> for Subject<'a> {
    fn from(manifest: &'a VerifiedManifest) -> Self {
        Self::Manifest(manifest)
    }
}

impl<'a> From<&'a Snapshot> for Subject<'a> {
    fn from(snapshot: &'a Snapshot) -> Self {
        Self::Snapshot(snapshot)
    }
}
