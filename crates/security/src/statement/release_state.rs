//! Tags and withdrawals as a value. Merging two gives the same in either order, and loses nothing.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use core::fmt;
use core::str::FromStr;

use super::Releases;
use crate::{ArgumentError, Error, Hash};

/// The moves of one tag that are kept, so that it can return from a version that is withdrawn.
pub(super) const MAX_MOVES: usize = 8;

/// A label for one version of a name, such as `stable`.
///
/// It is 1 to 64 letters, digits, `.`, `_` and `-`. It starts with a letter or a digit, and is not
/// all digits, which would read as a version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(String);

/// The tags and withdrawals of one name. Collect [`Releases`] into it to learn what all of them say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReleaseState {
    withdrawn: BTreeSet<u64>,
    moves: BTreeMap<Tag, BTreeSet<Move>>,
}

/// One setting of a tag. Of two at the same moment, the higher version counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Move {
    /// The version of the statement that made it, which is its time in milliseconds.
    pub(super) serial: u64,
    /// A version and its root, or `None` if the tag was removed.
    pub(super) target: Option<(u64, Hash)>,
}

impl ReleaseState {
    /// Whether `version` is withdrawn.
    pub fn is_withdrawn(&self, version: u64) -> bool {
        self.withdrawn.contains(&version)
    }

    /// The versions that are withdrawn, from the lowest.
    pub fn withdrawn(&self) -> impl Iterator<Item = u64> {
        self.withdrawn.iter().copied()
    }

    /// The version that `tag` names. If the one that it was set to is withdrawn, this is the last
    /// lower one that it named before.
    pub fn version_of(&self, tag: &Tag) -> Option<u64> {
        self.target_of(tag).map(|(version, _)| version)
    }

    /// As [`version_of`](Self::version_of), with the root that the version must have.
    pub fn target_of(&self, tag: &Tag) -> Option<(u64, Hash)> {
        let mut targets = self.moves.get(tag)?.iter().rev().map_while(|it| it.target).peekable();
        let (latest, _) = *targets.peek()?;
        targets.find(|&(version, _)| version <= latest && !self.is_withdrawn(version))
    }

    /// The version that `tag` was last set to, whether or not that is withdrawn.
    pub fn last_set(&self, tag: &Tag) -> Option<u64> {
        self.moves.get(tag)?.last()?.target.map(|(version, _)| version)
    }

    /// Each tag that names a version, in order, with that version.
    pub fn tags(&self) -> impl Iterator<Item = (&Tag, u64)> {
        self.moves.keys().filter_map(|tag| Some((tag, self.version_of(tag)?)))
    }

    /// The tags that name `version`, in order.
    pub fn tags_of(&self, version: u64) -> impl Iterator<Item = &Tag> {
        self.tags().filter(move |&(_, named)| named == version).map(|(tag, _)| tag)
    }

    /// Whether `other` says nothing that is new to this.
    pub fn includes(&self, other: &Self) -> bool {
        let mut merged = self.clone();
        merged.merge(other);
        merged == *self
    }

    fn merge(&mut self, other: &Self) {
        self.withdrawn.extend(&other.withdrawn);
        for (tag, moves) in &other.moves {
            moves.iter().for_each(|&it| self.add_move(tag, it));
        }
    }

    pub(super) fn add_withdrawal(&mut self, version: u64) {
        self.withdrawn.insert(version);
    }

    pub(super) fn add_move(&mut self, tag: &Tag, new: Move) {
        let moves = self.moves.entry(tag.clone()).or_default();
        moves.insert(new);
        if moves.len() > MAX_MOVES {
            moves.pop_first();
        }
    }
}

impl<'a> FromIterator<&'a Releases> for ReleaseState {
    fn from_iter<I: IntoIterator<Item = &'a Releases>>(statements: I) -> Self {
        let mut state = Self::default();
        statements.into_iter().for_each(|statement| state.merge(statement.state()));
        state
    }
}

impl Tag {
    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Tag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_tag = text.len() <= 64
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
            && !text.bytes().all(|it| it.is_ascii_digit());
        if !is_tag {
            return Err(ArgumentError::NotATag { text: text.into() }.into());
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
