//! Finding out which chunks the packs of a repository hold.

use futures_util::{StreamExt, stream};
use ndnseal_format::pack::{self, ChunkRef};
use ndnseal_security::Hash;
use pollster::block_on;

use super::{Repository, Result};
use crate::layout::Area;

/// Tables that are read at once, since each is a round trip to a remote store.
const LANES: usize = 16;
/// This much of a pack's end has the table of up to 800 chunks, and so usually all of it.
const TAIL_LEN: u64 = 32 << 10;

impl Repository {
    /// The id and the length of each pack, in no order.
    pub fn packs(&self) -> Result<Vec<(Hash, u64)>> {
        self.files(Area::Packs)
    }

    /// Hands `take` each chunk of `packs` with the hash of its content, as their tables say.
    /// A pack whose table cannot be read is passed over.
    pub fn read_tables(&self, packs: &[(Hash, u64)], mut take: impl FnMut(Hash, ChunkRef)) {
        let tables = stream::iter(packs).map(|(id, len)| self.table(id, *len)).buffered(LANES);
        block_on(tables.for_each(|table| {
            table.into_iter().flatten().for_each(|(hash, chunk)| take(hash, chunk));
            async {}
        }));
    }

    async fn table(&self, id: &Hash, len: u64) -> Option<Vec<(Hash, ChunkRef)>> {
        let key = Area::Packs.key(id);
        let mut tail = self.store.read(&key, len.saturating_sub(TAIL_LEN)..len).await.ok()?;
        let table_len = pack::table_len(&tail).ok()?;
        if table_len > tail.len() {
            tail = self.store.read(&key, len.checked_sub(table_len as u64)?..len).await.ok()?;
        }
        pack::decode_table(id, len.try_into().ok()?, &tail).ok()
    }
}
