//! The keys under which a repository keeps its files. `docs/format.md` describes them.

use ndnseal_security::Hash;

/// The key of the root of the index, the only file that readers need and that ever changes.
pub const INDEX: &str = "index";

/// The folder for locks and unfinished files, in a store that is a folder. A copy does not need it.
pub const WORK: &str = "work";

/// Above the longest index file, node and certificate.
pub const MAX_SMALL_LEN: u64 = 68 << 10;

/// A folder of files that are named by their BLAKE3 hash, and so never change.
///
/// The order is that in which they must appear: each refers only to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Area {
    /// Files, ciphertexts and certificates.
    Objects,
    /// One file for each version.
    Versions,
    /// The parts of the index below its root.
    Nodes,
}

impl Area {
    /// The name of the folder.
    pub fn name(self) -> &'static str {
        match self {
            Self::Objects => "objects",
            Self::Versions => "versions",
            Self::Nodes => "nodes",
        }
    }

    /// The key of the file `id`.
    pub fn key(self, id: &Hash) -> String {
        let name = blake3::Hash::from(*id).to_hex();
        format!("{}/{}/{name}", self.name(), &name[..2])
    }
}
