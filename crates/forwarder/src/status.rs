//! What a forwarder reports of itself.

use serde::{Deserialize, Serialize};

/// A forwarder's faces, routes and counters at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// The open faces, oldest first.
    pub faces: Vec<FaceStatus>,
    /// The routes, by prefix and then cost; those of at most 10,000 prefixes.
    pub routes: Vec<RouteStatus>,
    /// The Pending Interest Table.
    pub pit: TableStatus,
    /// The routing table.
    pub fib: TableStatus,
    /// The content store.
    pub cache: TableStatus,
    /// What has happened since the start.
    pub counters: Counters,
    /// What has come in on all faces, open or closed.
    pub received: Traffic,
    /// What has gone out on them.
    pub sent: Traffic,
}

/// One face.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FaceStatus {
    /// Its number.
    pub id: u64,
    /// Where it leads.
    pub uri: String,
    /// Whether it may carry `/localhost` names.
    pub local: bool,
    /// What came in on it.
    pub received: Traffic,
    /// What went out on it.
    pub sent: Traffic,
}

/// Packets in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Traffic {
    /// Interests.
    pub interests: u64,
    /// Data packets.
    pub data: u64,
    /// Nacks.
    pub nacks: u64,
    /// The size of all three, without link headers.
    pub bytes: u64,
}

impl Traffic {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            interests: self.interests + other.interests,
            data: self.data + other.data,
            nacks: self.nacks + other.nacks,
            bytes: self.bytes + other.bytes,
        }
    }
}

/// One next hop of a prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RouteStatus {
    /// The prefix, as a URI.
    pub prefix: String,
    /// The number of the face.
    pub face: u64,
    /// The cost; lower is preferred.
    pub cost: u64,
    /// Who gave it, by NFD's numbers: 0 an application, 65 a remote client, 255 an operator.
    pub origin: u16,
    /// The strategy in effect at the prefix.
    pub strategy: String,
}

/// How full a table is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TableStatus {
    /// Its entries.
    pub entries: usize,
    /// The bytes they count for.
    pub bytes: usize,
    /// The bound on those bytes.
    pub capacity: usize,
}

impl TableStatus {
    pub(crate) fn new(entries: usize, bytes: usize, capacity: usize) -> Self {
        Self { entries, bytes, capacity }
    }
}

/// Events since a forwarder started. Every packet that is not passed on counts under a reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counters {
    /// Interests answered from the content store.
    pub cache_hits: u64,
    /// Interests that the content store could not answer.
    pub cache_misses: u64,
    /// Interests that waited on one already sent upstream.
    pub aggregated: u64,
    /// PIT entries that got their Data.
    pub satisfied: u64,
    /// PIT entries that ran out of time.
    pub expired: u64,
    /// Interests whose Nonce showed a loop.
    pub looped: u64,
    /// Interests with no usable next hop.
    pub no_route: u64,
    /// Interests refused because the PIT or a send queue was full.
    pub congested: u64,
    /// Interests that came with a HopLimit of zero.
    pub hop_limit_exceeded: u64,
    /// `/localhost` packets from a face that is not local, and next hops named without local fields.
    pub out_of_scope: u64,
    /// Data and Nacks from a face that was not asked.
    pub unsolicited: u64,
    /// Packets that the verifying cache found genuine.
    pub verified: u64,
    /// Packets that it found forged.
    pub forged: u64,
    /// Packets that it dropped because their manifest did not come or is not trusted.
    pub unverifiable: u64,
    /// Link packets that did not decode.
    pub malformed: u64,
    /// Frames dropped at a send queue.
    pub dropped: u64,
    /// Congestion marks set here.
    pub marked: u64,
    /// Connections and peers turned away for want of faces or file descriptors.
    pub faces_refused: u64,
    /// Management commands that were refused.
    pub commands_refused: u64,
    /// Retransmissions held back because the first try went over a reliable link.
    pub held_back: u64,
    /// Waiting Interests that were also sent to another next hop, because theirs was silent.
    pub rerouted: u64,
    /// Copies of Interests that were sent to measure a next hop.
    pub probes: u64,
    /// Datagrams that a link sent again.
    pub resent: u64,
}
