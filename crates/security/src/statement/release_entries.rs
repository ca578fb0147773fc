//! The entries of a release statement, each with the keys on whose word it is there.
//!
//! A statement repeats what other keys have said, since a consumer may read only the newest. It
//! names those keys, so that revoking one also undoes what was repeated from it.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;

use ndnseal_packet::{Bytes, Component, Data, Name, types};

use super::release_state::Move;
use super::{ReleaseState, Tag};
use crate::{Certificate, Hash, MAX_CHAIN_LEN};

const SIGNER: Component = Component::keyword(b"signer");
const REFUSED: Component = Component::keyword(b"refused");
const FROM: Component = Component::keyword(b"from");

/// A key's certificate, and then its issuers'.
pub(crate) type Chain = Arc<[Certificate]>;
/// Positions among the signers: the key that made an entry, and those that have passed it on. It is
/// empty for an entry of the statement's own key.
type Sources = BTreeSet<usize>;

#[derive(Clone, Debug, Default)]
pub(super) struct Entries {
    signers: Vec<Chain>,
    /// A change counts if all the keys of any one of its sources do.
    changes: BTreeMap<Change, BTreeSet<Sources>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Withdraw(u64, Withdrawal),
    Move(Tag, Move),
}

/// How an entry takes a version back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Withdrawal {
    /// It passes on the withdrawal of a revoked key, so it takes no consumer back.
    Refusal,
    ByNumber,
    /// The implicit digest of the manifest, which shows that the version existed by then.
    ByManifest(Hash),
}

impl Entries {
    /// Reads the entries of the statement whose own version is `latest_serial`.
    pub(super) fn decode(entries: &[(Name, Hash)], latest_serial: u64) -> Option<Self> {
        let mut decoded = Self::default();
        for (name, digest) in entries {
            let parts: Vec<_> = name.components().collect();
            if let [first, certificates @ ..] = &parts[..]
                && *first == SIGNER
            {
                decoded.signers.push(decode_chain(certificates)?);
                continue;
            }
            let mut halves = parts.splitn(2, |part| *part == FROM);
            let change = Change::decode(halves.next()?, digest, latest_serial)?;
            let position = |part: &Component| {
                let position = usize::try_from(part.number(types::SEQUENCE_NUM)?).ok();
                position.filter(|&position| position < decoded.signers.len())
            };
            let sources = halves.flatten().map(position).collect::<Option<_>>()?;
            decoded.changes.entry(change).or_default().insert(sources);
        }
        Some(decoded)
    }

    /// The other keys that it names.
    pub(super) fn signers(&self) -> &[Chain] {
        &self.signers
    }

    /// What all of them say, apart from refusals.
    pub(super) fn state(&self) -> ReleaseState {
        let mut state = ReleaseState::default();
        for change in self.changes.keys() {
            match change {
                Change::Withdraw(_, Withdrawal::Refusal) => {}
                Change::Withdraw(version, _) => state.add_withdrawal(*version),
                Change::Move(tag, it) => state.add_move(tag, *it),
            }
        }
        state
    }

    /// The versions that it withdraws or refuses, some more than once.
    pub(super) fn unusable(&self) -> impl Iterator<Item = (u64, Withdrawal)> {
        self.changes.keys().map_while(|change| match *change {
            Change::Withdraw(version, kind) => Some((version, kind)),
            Change::Move(..) => None,
        })
    }

    /// Each entry that takes `version` back, with the other keys on whose word it does.
    pub(super) fn withdrawals(
        &self,
        version: u64,
    ) -> impl Iterator<Item = (Withdrawal, Vec<&Chain>)> {
        let later = self.changes.range(Change::Withdraw(version, Withdrawal::Refusal)..);
        let own = later.map_while(move |(change, sources)| match *change {
            Change::Withdraw(number, kind) if number == version => Some((kind, sources)),
            _ => None,
        });
        own.flat_map(move |(kind, sources)| {
            sources.iter().map(move |it| (kind, it.iter().map(|&at| &self.signers[at]).collect()))
        })
    }

    /// Those that need no other key than the ones for which `counts` holds.
    pub(super) fn only_from(&self, counts: impl Fn(&Chain) -> bool) -> Self {
        let counts: Vec<_> = self.signers.iter().map(counts).collect();
        self.retained(|_, sources| sources.iter().all(|&at| counts[at]))
    }

    /// Those that are `is_kept`, with only the signers that they need.
    fn retained(&self, mut is_kept: impl FnMut(&Change, &Sources) -> bool) -> Self {
        let (mut kept, mut positions) = (Self::default(), BTreeMap::new());
        // From the latest move of each tag.
        for (change, all) in self.changes.iter().rev() {
            for sources in all.iter().filter(|sources| is_kept(change, sources)) {
                let position = |&at: &usize| {
                    *positions.entry(at).or_insert_with(|| {
                        kept.signers.push(self.signers[at].clone());
                        kept.signers.len() - 1
                    })
                };
                let sources = sources.iter().map(position).collect();
                kept.changes.entry(change.clone()).or_default().insert(sources);
            }
        }
        kept
    }
}

#[cfg(feature = "std")]
impl Entries {
    /// Adds `change` as the signer's own.
    pub(super) fn make(&mut self, change: Change) {
        self.insert(change, Sources::new());
    }

    /// Adds those of another statement, whose `signer` is given if it is another key.
    pub(super) fn repeat(&mut self, other: &Self, signer: Option<&[Certificate]>) {
        let signer = signer.map(|chain| self.position_of(chain));
        let positions: Vec<_> = other.signers.iter().map(|it| self.position_of(it)).collect();
        for (change, all) in &other.changes {
            for sources in all {
                let sources = sources.iter().map(|&at| positions[at]).chain(signer);
                self.insert(change.clone(), sources.collect());
            }
        }
    }

    /// The entries to sign. Moves are limited for each source by itself, so that a thief's do not
    /// push out the owner's.
    pub(super) fn encode(&self) -> Vec<(Name, Hash)> {
        use super::release_state::MAX_MOVES;

        let mut counts: BTreeMap<Tag, BTreeMap<Sources, usize>> = BTreeMap::new();
        let kept = self.retained(|change, sources| {
            let Change::Move(tag, _) = change else { return true };
            let counts = counts.entry(tag.clone()).or_default();
            if counts.len() >= MAX_MOVES && !sources.is_empty() && !counts.contains_key(sources) {
                return false;
            }
            let count = counts.entry(sources.clone()).or_default();
            *count += 1;
            *count <= MAX_MOVES
        });

        let mut entries = Vec::new();
        for chain in &kept.signers {
            let packets = chain.iter().map(|it| Component::generic(it.packet().wire()));
            let name = packets.fold(Name::root().with(SIGNER), |name, it| name.with(it));
            entries.push((name, Hash::default()));
        }
        for (change, all) in &kept.changes {
            let (name, digest) = change.encode();
            for sources in all {
                let name = if sources.is_empty() { name.clone() } else { name.with(FROM) };
                let name = sources.iter().fold(name, |name, &at| name.with_sequence(at as u64));
                entries.push((name, digest));
            }
        }
        entries
    }

    /// Adds `change`, unless it is there on the word of no further keys.
    fn insert(&mut self, change: Change, new: Sources) {
        let key = |at: usize| self.signers[at][0].public_key();
        let is_within =
            |a: &Sources, b: &Sources| a.iter().all(|&a| b.iter().any(|&b| key(a) == key(b)));
        let all = self.changes.entry(change).or_default();
        if !all.iter().any(|old| is_within(old, &new)) {
            all.retain(|old| !is_within(&new, old));
            all.insert(new);
        }
    }

    fn position_of(&mut self, chain: &[Certificate]) -> usize {
        self.signers.iter().position(|it| **it == *chain).unwrap_or_else(|| {
            self.signers.push(chain.into());
            self.signers.len() - 1
        })
    }
}

impl Change {
    fn decode(parts: &[Component], digest: &Hash, latest_serial: u64) -> Option<Self> {
        let version = |part: &Component| part.number(types::VERSION);
        Some(match parts {
            [number] if *digest == Hash::default() => {
                Self::Withdraw(version(number)?, Withdrawal::ByNumber)
            }
            [number] => Self::Withdraw(version(number)?, Withdrawal::ByManifest(*digest)),
            [number, mark] if *mark == REFUSED => {
                Self::Withdraw(version(number)?, Withdrawal::Refusal)
            }
            [tag, serial, target @ ..] if tag.typ() == types::GENERIC => {
                let tag = core::str::from_utf8(tag.value()).ok()?.parse().ok()?;
                // No later statement could outrank a move from the future.
                let serial =
                    serial.number(types::SEQUENCE_NUM).filter(|&it| it <= latest_serial)?;
                let target = match target {
                    [] => None,
                    [number] => Some((version(number)?, *digest)),
                    _ => return None,
                };
                Self::Move(tag, Move { serial, target })
            }
            _ => return None,
        })
    }

    #[cfg(feature = "std")]
    fn encode(&self) -> (Name, Hash) {
        match *self {
            Self::Withdraw(version, kind) => {
                let name = Name::root().with_version(version);
                match kind {
                    Withdrawal::Refusal => (name.with(REFUSED), Hash::default()),
                    Withdrawal::ByNumber => (name, Hash::default()),
                    Withdrawal::ByManifest(digest) => (name, digest),
                }
            }
            Self::Move(ref tag, Move { serial, target }) => {
                let label = Name::root().with(Component::generic(tag.as_str().as_bytes()));
                let name = label.with_sequence(serial);
                match target {
                    Some((version, root)) => (name.with_version(version), root),
                    None => (name, Hash::default()),
                }
            }
        }
    }
}

fn decode_chain(certificates: &[Component]) -> Option<Chain> {
    let decode = |part: &Component| {
        Certificate::from_packet(&Data::decode(Bytes::copy_from_slice(part.value())).ok()?).ok()
    };
    (1..=MAX_CHAIN_LEN).contains(&certificates.len()).then_some(())?;
    certificates.iter().map(decode).collect()
}
