//! Reading a repository's index, and the heads and certificates that it leads to.
//!
//! The index is a B+ tree of which only the root is ever replaced, so a reader needs no lock.

mod diff;

use std::ops::ControlFlow;

use bytes::Bytes;
use ndnseal_format::frame::Magic;
use ndnseal_format::index::{Item, Key, Kind, Node, Root};
use ndnseal_format::version::{MAX_HEAD_LEN, VersionFile};
use ndnseal_packet::{Data, Name};
use ndnseal_security::{Certificate, Fault, Hash, PublicationName};

use crate::layout::{Area, INDEX, MAX_SMALL_LEN, is_id_of};
use crate::store::{Store, StoreError};

/// Bounds what follows the head in a statement's file, which is about 0.5% of its content.
const MAX_STATEMENT_TAIL: u64 = 1 << 20;
/// Read with a head: the leaves and checksums of a file of 3 MiB, which then need no request.
const AFTER_HEAD: u64 = 16 << 10;
/// The certificates of one key that are read in order to choose among them: its latest.
const MAX_CERTIFICATES: usize = 16;

/// The index as it was at one moment. Nothing that it gives has been verified.
#[derive(Clone, Debug)]
pub struct Index<'a> {
    store: &'a dyn Store,
    /// What the index file holds.
    pub root: Root,
    /// The bytes of that file, for a conditional write of the next. `None` if there is no file.
    pub wire: Option<Bytes>,
}

/// Why a repository cannot be read. Each text is from [`Store::describe`].
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    /// The store failed, or lacks a file that the index leads to.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The store has no index file.
    #[error("{0} is not a repository; give the URL of the folder that holds `index`")]
    NotARepository(String),
    /// This file is of this format.
    #[error("{0} is of repository format {1}, later than this program reads; upgrade ndnseal")]
    LaterFormat(String, u32),
    /// This file contradicts its hash, its format or the index.
    #[error("{0} is damaged or cut short; try another source")]
    Damaged(String),
}

impl ReadError {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Store(error) => error.fault(),
            Self::NotARepository(_) => Fault::Network,
            Self::LaterFormat(..) | Self::Damaged(_) => Fault::Verification,
        }
    }

    fn decoding(location: String, error: &ndnseal_format::Error) -> Self {
        match error {
            ndnseal_format::Error::LaterFormat(format) => Self::LaterFormat(location, *format),
            _ => Self::Damaged(location),
        }
    }
}

impl<'a> Index<'a> {
    /// The index of a store that has none yet.
    pub fn empty(store: &'a dyn Store) -> Self {
        Self { store, root: Root::default(), wire: None }
    }

    /// Reads the root.
    pub async fn read(store: &'a dyn Store) -> Result<Self, ReadError> {
        match store.read(INDEX, 0..MAX_SMALL_LEN).await {
            Err(StoreError::Missing(_)) => Self::decode(store, Bytes::new()),
            wire => Self::decode(store, wire?),
        }
    }

    /// The index whose file holds `wire`.
    pub fn decode(store: &'a dyn Store, wire: Bytes) -> Result<Self, ReadError> {
        match Root::decode(&wire) {
            Ok(root) => Ok(Self { store, root, wire: Some(wire) }),
            Err(_) if !Magic::INDEX.starts(&wire) => {
                Err(ReadError::NotARepository(store.describe("")))
            }
            Err(error) => Err(ReadError::decoding(store.describe(INDEX), &error)),
        }
    }

    /// The item that is filed under `key`.
    pub async fn get(&self, key: &Key) -> Result<Option<Item>, ReadError> {
        Ok(self.floor(key).await?.filter(|item| item.key == *key))
    }

    /// The version that `name` ends in, or else the highest version of `name`.
    pub async fn find(&self, name: &Name) -> Result<Option<Item>, ReadError> {
        match PublicationName::parse(name) {
            Some(name) if name.checkpoint().is_some() => Ok(None),
            Some(name) => self.get(&Key::version(&name)).await,
            None => {
                let last = Key { number: u64::MAX, ..Key::first(Kind::Version, name) };
                let is_own = |item: &Item| item.key.kind == Kind::Version && item.key.name == *name;
                Ok(self.floor(&last).await?.filter(is_own))
            }
        }
    }

    /// All items of `kind` under `prefix`, in order.
    pub async fn under(&self, kind: Kind, prefix: &Name) -> Result<Vec<Item>, ReadError> {
        self.take_while(&Key::first(kind, prefix), |name| name.starts_with(prefix)).await
    }

    /// The versions of `name` itself, from the lowest.
    pub async fn versions_of(&self, name: &Name) -> Result<Vec<Item>, ReadError> {
        self.take_while(&Key::first(Kind::Version, name), |other| other == name).await
    }

    /// Hands `take` the items of the kind of `start`, in order from there, until it says to stop.
    pub async fn scan(
        &self,
        start: &Key,
        take: &mut (dyn FnMut(&Item) -> ControlFlow<()> + Send),
    ) -> Result<(), ReadError> {
        let mut within = |item: &Item| {
            if item.key.kind == start.kind { take(item) } else { ControlFlow::Break(()) }
        };
        self.walk(&self.root.node, start, None, &mut within).await.map(drop)
    }

    /// The node that `item` of `parent` stands for.
    pub async fn child(&self, parent: &Node, item: &Item) -> Result<Node, ReadError> {
        let fits = |node: &Node| {
            let first = node.items.first().map(|first| &first.key);
            node.height + 1 == parent.height && first == Some(&item.key)
        };
        self.read_small(Area::Nodes, &item.id, |wire| Node::decode(&wire).filter(fits)).await
    }

    /// The head of the version that `item` stands for, in one read.
    pub async fn version(&self, item: &Item) -> Result<VersionFile, ReadError> {
        let key = Area::Versions.key(&item.id);
        let head = 0..item.head_len.min(MAX_HEAD_LEN).into();
        match VersionFile::decode(&self.store.read_ahead(&key, head, AFTER_HEAD).await?) {
            Ok(file) if file.item(item.id).key == item.key => Ok(file),
            Ok(_) => Err(ReadError::Damaged(self.store.describe(&key))),
            Err(error) => Err(ReadError::decoding(self.store.describe(&key), &error)),
        }
    }

    /// Fails if the index lists the statement `name`, and the file of its newest version is not intact.
    pub(crate) async fn check_statement(&self, name: &Name) -> Result<(), ReadError> {
        let Some(item) = self.find(name).await? else { return Ok(()) };
        let key = Area::Versions.key(&item.id);
        let wire = self.store.read(&key, 0..u64::from(MAX_HEAD_LEN) + MAX_STATEMENT_TAIL).await?;
        let is_intact = is_id_of(&item.id, blake3::hash(&wire).as_bytes());
        if is_intact { Ok(()) } else { Err(ReadError::Damaged(self.store.describe(&key))) }
    }

    /// The certificate that `item` stands for.
    pub async fn certificate(&self, item: &Item) -> Result<Certificate, ReadError> {
        let decode = |wire| Certificate::from_packet(&Data::decode(wire).ok()?).ok();
        self.read_small(Area::Objects, &item.id, decode).await
    }

    /// The latest certificates whose names start with `name`, if that is a key's or longer.
    pub async fn certificates(&self, name: &Name) -> Result<Vec<Certificate>, ReadError> {
        // A certificate's name is its key's, its issuer and its version.
        let is_named = |other: &Name| other.starts_with(name) && other.len() <= name.len() + 2;
        let items = self.take_while(&Key::first(Kind::Certificate, name), is_named).await?;
        let mut certificates = Vec::new();
        for item in &items[items.len().saturating_sub(MAX_CERTIFICATES)..] {
            certificates.push(self.certificate(item).await?);
        }
        Ok(certificates)
    }

    async fn take_while(
        &self,
        start: &Key,
        is_wanted: impl Fn(&Name) -> bool + Sync,
    ) -> Result<Vec<Item>, ReadError> {
        let mut items = Vec::new();
        let mut take = |item: &Item| {
            if !is_wanted(&item.key.name) {
                return ControlFlow::Break(());
            }
            items.push(item.clone());
            ControlFlow::Continue(())
        };
        self.scan(start, &mut take).await?;
        Ok(items)
    }

    /// The last item whose key is at most `key`.
    async fn floor(&self, key: &Key) -> Result<Option<Item>, ReadError> {
        let mut node = &self.root.node;
        let mut child;
        loop {
            match node.floor(key).map(|position| &node.items[position]) {
                Some(item) if node.height > 0 => child = self.child(node, item).await?,
                found => return Ok(found.cloned()),
            }
            node = &child;
        }
    }

    /// All keys of `node` must be below `end`. Without that, a small index could list an item endlessly.
    async fn walk(
        &self,
        node: &Node,
        start: &Key,
        end: Option<&Key>,
        take: &mut (dyn FnMut(&Item) -> ControlFlow<()> + Send),
    ) -> Result<ControlFlow<()>, ReadError> {
        if node.items.last().zip(end).is_some_and(|(last, end)| last.key >= *end) {
            return Err(ReadError::Damaged(self.store.describe(INDEX)));
        }
        if node.height == 0 {
            return Ok(node.items.iter().skip_while(|item| item.key < *start).try_for_each(take));
        }
        for position in node.floor(start).unwrap_or(0)..node.items.len() {
            let child = self.child(node, &node.items[position]).await?;
            let end = node.items.get(position + 1).map(|next| &next.key).or(end);
            if Box::pin(self.walk(&child, start, end, take)).await?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Reads a node or a certificate, and checks it against its hash.
    async fn read_small<T>(
        &self,
        area: Area,
        id: &Hash,
        decode: impl FnOnce(Bytes) -> Option<T>,
    ) -> Result<T, ReadError> {
        let key = area.key(id);
        let wire = Some(self.store.read(&key, 0..MAX_SMALL_LEN).await?);
        let decoded =
            wire.filter(|wire| is_id_of(id, blake3::hash(wire).as_bytes())).and_then(decode);
        decoded.ok_or_else(|| ReadError::Damaged(self.store.describe(&key)))
    }
}
