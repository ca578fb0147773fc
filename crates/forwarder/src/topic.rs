//! Classifies a name by the publication, the version and the part that it asks for.

use ndnseal_packet::tlv::Reader;
use ndnseal_packet::{Bytes, Data, Name, types};
use ndnseal_security::{PublicationName, Role};

use crate::key::Keys;

/// A version, and a stream's checkpoint. Later editions compare higher.
pub(crate) type Edition = (u64, Option<u64>);

/// The part of a publication that a name is for. A retry name has the topic of its target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Topic {
    /// The hash of the publication's name without its version.
    pub(crate) prefix: u64,
    pub(crate) part: Part,
    pub(crate) is_retry: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    /// Discovery of the latest edition. The Interest and its answer share the hash `question`.
    Discovery {
        question: u64,
    },
    Manifest(Edition),
    /// Anything else under this version.
    Content(u64),
}

impl Topic {
    /// Allocates nothing for a segment.
    pub(crate) fn of(name: &Name, keys: Keys) -> Option<Self> {
        let role = if keys.has_keyword() { Role::of(name) } else { Role::Other };
        let (role, is_retry) = match role {
            Role::Retry(_, target) => (Role::of(&target), true),
            role => (role, false),
        };
        let (depth, part) = match role {
            Role::Discovery(subject) => {
                let asked = if is_retry { keys.depth() } else { subject.len() + 1 };
                let versioned = PublicationName::parse(&subject);
                let depth = versioned.as_ref().map_or(&subject, PublicationName::prefix).len();
                (depth, Part::Discovery { question: keys.prefix(asked).hash })
            }
            Role::Manifest(name) => (name.prefix().len(), Part::Manifest(edition(&name))),
            Role::Segment(name, _) | Role::Page(name, _) => {
                (name.prefix().len(), Part::Content(name.version()))
            }
            _ => {
                let versions = name.components().enumerate().filter_map(|(depth, component)| {
                    Some((depth, Part::Content(component.number(types::VERSION)?)))
                });
                versions.last()?
            }
        };
        // A retry's target may be longer than the retry name itself.
        (depth <= keys.depth()).then(|| Self { prefix: keys.prefix(depth).hash, part, is_retry })
    }

    /// The publication that `answer`, a packet of this topic, says is the latest.
    pub(crate) fn named_version(&self, answer: &Data) -> Option<PublicationName> {
        let inner;
        let mut content = answer.content();
        if self.is_retry {
            inner = Data::decode(Bytes::copy_from_slice(content)).ok()?;
            content = inner.content();
        }
        let name = Reader::new(content).expect(types::NAME).ok()?;
        let name = Name::from_value(Bytes::copy_from_slice(name.value)).ok()?;
        PublicationName::parse(&name).filter(|latest| answer.name().starts_with(latest.prefix()))
    }
}

pub(crate) fn edition(name: &PublicationName) -> Edition {
    (name.version(), name.checkpoint())
}
