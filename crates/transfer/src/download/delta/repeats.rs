//! Bytes that the content has more than once, which are fetched once and then copied.

use std::path::PathBuf;
use std::sync::Arc;

use ndnseal_content::reader::ContentReader;
use ndnseal_format::RangeSet;
use ndnseal_proto::source::Repeat;

use super::{OldFile, ReuseMap, ReuseOrigin};
use crate::Client;
use crate::download::plaintext::Plaintext;

/// Asking takes a round trip, so it is not done for fewer bytes than this.
const WORTH_ASKING: u64 = 4 << 20;
/// Repeats are used only if they, and the missing bytes, are each this fraction of the content.
/// Using them costs a read of the whole chunk map, and a hash of the whole content.
const LEAST_SHARE: u64 = 32;

/// What a source says is repeated, if so many bytes `to_fetch` make that worth knowing.
pub(crate) async fn find_repeats(
    client: &Client,
    plaintext: &Plaintext,
    to_fetch: u64,
) -> Vec<Repeat> {
    let least = plaintext.len() / LEAST_SHARE;
    if !plaintext.allows_reuse() || to_fetch < WORTH_ASKING.max(least) {
        return Vec::new();
    }
    let mut repeats = client.sources().repeats(plaintext.manifest()).await;
    if repeats.iter().map(|it| it.bytes.end - it.bytes.start).sum::<u64>() < least {
        repeats.clear();
    }
    repeats
}

/// Reads each of `repeats` from its original in `draft`, unless that is among the bytes that come `later`.
pub(crate) fn map_repeats(
    repeats: Vec<Repeat>,
    draft: &Arc<dyn ContentReader>,
    later: &RangeSet,
) -> ReuseMap {
    let end = repeats.last().map_or(0, |it| it.bytes.end);
    let mut map = ReuseMap::new([OldFile::within(draft, 0..end, None, PathBuf::new())].into());
    for Repeat { bytes, original } in repeats {
        if later.within(original..original + (bytes.end - bytes.start)).next().is_none() {
            map.fill(bytes, &ReuseOrigin::File(0, original));
        }
    }
    map
}
