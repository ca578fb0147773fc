//! A key, some content and a client, for the tests that fetch through a forwarder.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use ndnseal_transfer::{
    Algorithm, Client, ConsumerOptions, Memory, Name, Node, PrivateKey, Signer, Trust,
};

/// A timeout that only turns a hang into a failure.
pub(crate) const PATIENT: Duration = Duration::from_secs(60);

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

/// The key of `/a`, with the same certificate at every call.
pub(crate) fn signer() -> Signer {
    static START: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);
    let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
    Signer::self_signed(key, &name("/a"), (*START).into(), Duration::from_secs(3600)).unwrap()
}

pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A client that trusts [`signer`], and shares no memory with the user or with other tests.
pub(crate) fn client_of(node: &Node, timeout: Duration) -> Client {
    let mut options = ConsumerOptions::default();
    options.timeout = timeout;
    options.memory = Memory::temporary();
    Client::new([node.face()], Trust::new([signer().certificate().clone()]), options).unwrap()
}
