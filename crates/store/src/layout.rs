//! The keys under which a repository keeps its files. `docs/format.md` describes them.

use ndnseal_security::Hash;

/// The key of the root of the index, the only file that readers need and that ever changes.
pub const INDEX: &str = "index";

/// The folder for unfinished files and the reserve, in a store that is a folder. A copy does not need it.
pub const WORK: &str = "work";

/// Above the longest index file, node and certificate.
pub const MAX_SMALL_LEN: u64 = 68 << 10;

/// The bytes of an id that are those of the file's hash.
const HASHED_LEN: usize = 24;

/// The id for a new file with this BLAKE3 hash: its start, and then random bytes.
///
/// A process that is told to delete a file may do so at any later time. So a file that is written
/// again must have another name.
pub fn new_id(hash: &Hash) -> Hash {
    let mut id = *hash;
    id[HASHED_LEN..].copy_from_slice(&random().to_be_bytes());
    id
}

/// Whether `id` may be that of a file with this BLAKE3 hash.
pub fn is_id_of(id: &Hash, hash: &Hash) -> bool {
    id[..HASHED_LEN] == hash[..HASHED_LEN]
}

/// A number that no other process draws, even one that was forked or started at the same moment.
pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the system has random numbers")
}

/// A folder of files that are named by their [id](new_id), and so never change.
///
/// The order is that in which they must appear: each refers only to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Area {
    /// Chunks of content.
    Packs,
    /// Files, ciphertexts and certificates.
    Objects,
    /// One file for each version.
    Versions,
    /// The parts of the index below its root.
    Nodes,
}

impl Area {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Packs, Self::Objects, Self::Versions, Self::Nodes];

    /// The name of the folder.
    pub fn name(self) -> &'static str {
        match self {
            Self::Packs => "packs",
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
