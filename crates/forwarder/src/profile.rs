//! What management knows of a face, and what it asks the driver to do with faces.

use ndnseal_packet::{Bytes, Name};

use crate::{FaceId, Scope};

/// The bits of a face's Flags.
pub(crate) const LOCAL_FIELDS: u64 = 1;
pub(crate) const RELIABILITY: u64 = 2;
pub(crate) const CONGESTION_MARKING: u64 = 4;

/// What a driver knows of a face, as NFD's tools show it.
///
/// ```
/// use ndnseal_forwarder::{Config, Forwarder, Scope};
///
/// let mut forwarder = Forwarder::new(Config::default());
/// let guest = forwarder.add_face("guest", Scope::Local);
/// forwarder.profile_mut(guest).unwrap().is_operator = false;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FaceProfile {
    /// The other end, in NFD's canonical form such as `udp4://192.0.2.1:6363`.
    pub remote_uri: String,
    /// This end, in the same form.
    pub local_uri: String,
    /// The events that close the face.
    pub persistency: Persistency,
    /// Whether its `/localhost` commands may change more than its own routes. True at first, for
    /// a local face.
    pub is_operator: bool,
    /// Whether its `/localhost` commands may register prefixes. True at first.
    pub may_register: bool,
    /// Whether it is made of datagrams.
    pub is_datagram: bool,
    /// The size of its datagrams, if that is fixed.
    pub mtu: Option<usize>,
    /// Whether a certified key has registered a prefix over it.
    pub is_certified: bool,
}

impl FaceProfile {
    pub(crate) fn new(uri: &str, scope: Scope) -> Self {
        Self {
            remote_uri: uri.into(),
            local_uri: "internal://".into(),
            persistency: Persistency::OnDemand,
            is_operator: scope == Scope::Local,
            may_register: true,
            is_datagram: false,
            mtu: None,
            is_certified: false,
        }
    }
}

/// The events that close a face, besides a command to destroy it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistency {
    /// A failure, or the silence of a datagram peer.
    OnDemand,
    /// A failure.
    Persistent,
    /// None: the face reconnects after a failure.
    Permanent,
}

impl Persistency {
    pub(crate) fn code(self) -> u64 {
        match self {
            Self::Persistent => 0,
            Self::OnDemand => 1,
            Self::Permanent => 2,
        }
    }

    pub(crate) fn from_code(code: u64) -> Option<Self> {
        let all = [Self::OnDemand, Self::Persistent, Self::Permanent];
        all.into_iter().find(|persistency| persistency.code() == code)
    }
}

/// An operator's command that only the owner of the sockets can carry out.
#[derive(Debug)]
#[non_exhaustive]
pub enum FaceRequest {
    /// To be answered with [`Forwarder::answer_creation`](crate::Forwarder::answer_creation).
    Create(NewFace),
    /// The operator has been told that this is done.
    Destroy(FaceId),
}

/// A face that an operator has asked for.
#[derive(Debug)]
pub struct NewFace {
    /// Where it should lead, as the operator wrote it.
    pub uri: String,
    /// Never [`Persistency::OnDemand`].
    pub persistency: Persistency,
    /// The size of its datagrams, if that is to be fixed.
    pub mtu: Option<usize>,
    pub(crate) requester: Requester,
}

/// The result of a request for a [`NewFace`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Creation {
    /// This face was made.
    Created(FaceId),
    /// This face leads there already.
    Exists(FaceId),
    /// No such face can be made, for this reason.
    Unsupported(String),
    /// The attempt failed, for this reason.
    Failed(String),
}

/// Where the answer to a command goes. It refers to no receive buffer.
#[derive(Debug)]
pub(crate) struct Requester {
    pub(crate) face: FaceId,
    pub(crate) name: Name,
    pub(crate) pit_token: Option<Bytes>,
}
