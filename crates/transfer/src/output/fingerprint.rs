//! Knowing a large file by its size, times and inode, as git's index does, so that it need not be read.
//!
//! Only a file that a download has just written gets a fingerprint. Nobody can have mapped that into
//! memory yet, which would let them change it and leave its times alone.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use ndnseal_files::write::{dates_every_write, open_to_update};
use ndnseal_format::record::Fingerprint;
use ndnseal_security::Hash;

/// A shorter file is read about as quickly as it is given a fingerprint.
pub(crate) const MIN_FINGERPRINTED: u64 = 1 << 20;

/// The files that are known to hold the content of some hash.
#[derive(Debug, Default)]
pub(crate) struct Fingerprints {
    recorded: BTreeSet<Fingerprint>,
    /// Of finished drafts. They leave out the time of the last change, since a rename sets that.
    drafts: BTreeSet<Fingerprint>,
}

impl Fingerprints {
    pub(crate) fn new(recorded: BTreeSet<Fingerprint>) -> Self {
        Self { recorded, drafts: BTreeSet::new() }
    }

    /// Whether the file that was `found` has the content of `hash`. If not, it still may.
    pub(crate) fn vouch_for(&self, hash: &Hash, found: &Metadata) -> bool {
        self.recorded.contains(&fingerprint(hash, found, change_time(found)))
    }

    /// Notes that the draft at `path` has the content of `hash`, if its file system allows that.
    pub(crate) fn add_draft(&mut self, hash: &Hash, path: &Path) {
        let backdated = || {
            let file = open_to_update(path).ok().filter(dates_every_write)?;
            let found = file.metadata().ok().filter(|it| it.len() >= MIN_FINGERPRINTED)?;
            // With whole seconds, an edit that puts the old time back would often leave no trace.
            (found.ctime_nsec() != 0).then_some(())?;
            // An edit within the same tick of the clock then still changes the time.
            file.set_modified(found.modified().ok()? - Duration::from_nanos(1)).ok()?;
            file.metadata().ok()
        };
        self.drafts.extend(backdated().map(|found| fingerprint(hash, &found, [0; 2])));
    }

    /// What to record of the file at `path`, if it is known to have the content of `hash`.
    pub(crate) fn of(&self, hash: &Hash, path: &Path) -> Option<Fingerprint> {
        let found = path.symlink_metadata().ok()?;
        let is_new = self.drafts.contains(&fingerprint(hash, &found, [0; 2]));
        (is_new || self.vouch_for(hash, &found))
            .then(|| fingerprint(hash, &found, change_time(&found)))
    }
}

fn change_time(found: &Metadata) -> [i64; 2] {
    [found.ctime(), found.ctime_nsec()]
}

fn fingerprint(hash: &Hash, found: &Metadata, [seconds, nanoseconds]: [i64; 2]) -> Fingerprint {
    let times = [found.mtime(), found.mtime_nsec(), seconds, nanoseconds].map(i64::to_be_bytes);
    let facts = [&[found.ino(), found.len()].map(u64::to_be_bytes)[..], &times].concat();
    blake3::keyed_hash(hash, facts.as_flattened()).into()
}
