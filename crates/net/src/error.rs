//! What can go wrong with a face or a node.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use ndnseal_forwarder::RouteError;
use ndnseal_packet::{NackReason, Name};

use crate::{FaceUri, unix};

/// Why a face or a forwarder could not be set up, or a packet got no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields are")]
pub enum Error {
    /// The text is not a face URI.
    #[error(
        "{text:?} {problem}; write unix:///path, tcp://host:port, udp://host:port or ws://host:port"
    )]
    Uri { text: String, problem: &'static str },
    /// The setting that names the local forwarder is wrong.
    #[error("{origin} names no usable forwarder: {cause}")]
    Transport {
        origin: String,
        #[source]
        cause: Box<Error>,
    },
    /// `client.conf` exists but cannot be read.
    #[error("cannot read {path:?}: {cause}; fix it or set NDN_CLIENT_TRANSPORT")]
    ClientConf {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
    /// Nothing accepted the connection.
    #[error("cannot connect to {uri}: {cause}; {}", connect_advice(uri, cause))]
    Connect {
        uri: FaceUri,
        #[source]
        cause: io::Error,
    },
    /// The address cannot be listened on.
    #[error("cannot listen on {uri}: {cause}; {}", listen_advice(uri, cause))]
    Listen {
        uri: FaceUri,
        #[source]
        cause: io::Error,
    },
    /// The forwarder said no to a registration.
    #[error(
        "{face} refused to register {prefix} ({code} {text:?}); check what its configuration allows"
    )]
    Refused { face: String, prefix: Name, code: u64, text: String },
    /// The forwarder did not answer a registration.
    #[error(
        "{face} did not answer the request to register {prefix}; use the Unix socket of a running forwarder on this host, or a registration key for a remote one"
    )]
    Unanswered { face: String, prefix: Name },
    /// The forwarder gave no status report.
    #[error("{face} gave no status report; use the Unix socket of a running ndnseal forwarder")]
    NoStatus { face: String },
    /// A route or strategy choice does not fit.
    #[error("cannot configure {prefix}: {cause}")]
    Route {
        prefix: Name,
        #[source]
        cause: RouteError,
    },
    /// The node's task has ended, with its runtime.
    #[error("the forwarder has stopped")]
    Stopped,
    /// The forwarder did not answer a registration that was signed with a key.
    #[error(
        "{face} did not answer the request to register {prefix} by /localhop; check that it is running, and is set up to accept remote registrations"
    )]
    UnansweredRemotely { face: String, prefix: Name },
    /// A key cannot sign registrations.
    #[error("cannot register prefixes with {key}: {cause}")]
    UnusableKey {
        key: Name,
        #[source]
        cause: Box<ndnseal_security::Error>,
    },
    /// A key's signatures leave no room for a command.
    #[error(
        "cannot register prefixes with {key}: its signatures do not fit in a packet; use a key of another algorithm"
    )]
    SignatureTooLarge { key: Name },
    /// The forwarder did not confirm that a prefix is unregistered.
    #[error("{face} did not unregister {prefix}; its route lasts until the connection is closed")]
    StillRegistered { face: String, prefix: Name },
    /// A packet, with its link headers, is larger than forwarders accept.
    #[error(
        "the packet for {name} takes {len} bytes, over NDN's limit of 8,800; cut its content into segments"
    )]
    TooLarge { name: Name, len: usize },
    /// The face has no connection to send on.
    #[error("{face} is not connected; check that the forwarder is running")]
    NotConnected { face: String },
    /// An Interest came back unanswered.
    #[error("the Interest for {name} came back: {}", nack_advice(*reason))]
    Nacked { name: Name, reason: NackReason },
    /// Nothing answered an Interest within its lifetime.
    #[error("nothing answered {name} within {lifetime:?}; check that its producer is running")]
    TimedOut { name: Name, lifetime: Duration },
}

const RAISE_DESCRIPTORS: &str = "raise the limit on open files with `ulimit -n`";

fn nack_advice(reason: NackReason) -> &'static str {
    match reason {
        NackReason::NO_ROUTE => "there is no route; check that its producer is running",
        NackReason::CONGESTION => "the path is congested; try again later",
        NackReason::DUPLICATE => "its Nonce was seen before; use a new one, or look for a loop",
        _ => "no known reason was given; try again",
    }
}

fn connect_advice(uri: &FaceUri, cause: &io::Error) -> &'static str {
    match cause.kind() {
        _ if unix::is_out_of_descriptors(cause) => RAISE_DESCRIPTORS,
        ErrorKind::InvalidInput if uri.has_tls() => "give a TLS authority's certificate",
        ErrorKind::InvalidData if uri.has_tls() => {
            "if the server is genuine, trust its TLS certificate or authority with --tls-ca or SSL_CERT_FILE"
        }
        ErrorKind::PermissionDenied => "check the socket's permissions",
        _ => "check the address, and that a forwarder is running there",
    }
}

fn listen_advice(uri: &FaceUri, cause: &io::Error) -> &'static str {
    match cause.kind() {
        _ if unix::is_out_of_descriptors(cause) => RAISE_DESCRIPTORS,
        ErrorKind::InvalidInput if uri.has_tls() => "check --tls-cert and --tls-key",
        ErrorKind::AddrInUse => "stop the program that uses it or choose another address",
        ErrorKind::NotFound => "create its folder first",
        _ => "choose another address",
    }
}
