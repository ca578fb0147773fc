//! NDNCERT's numbers and names, and the packets that carry its messages.

pub(crate) mod large;
mod message;

pub(crate) use message::{Message, put_name, put_parameter};
use ndnseal_packet::{Component, Name};

/// TLV types. Those from 200 are ours; only the non-critical [`SUITE`](typ::SUITE) reaches others.
pub(crate) mod typ {
    pub(crate) const CA_PREFIX: u32 = 129;
    pub(crate) const CA_INFO: u32 = 131;
    pub(crate) const PARAMETER_KEY: u32 = 133;
    pub(crate) const PARAMETER_VALUE: u32 = 135;
    pub(crate) const CA_CERTIFICATE: u32 = 137;
    pub(crate) const MAX_VALIDITY_PERIOD: u32 = 139;
    pub(crate) const PROBE_RESPONSE: u32 = 141;
    pub(crate) const ECDH_PUB: u32 = 145;
    pub(crate) const CERT_REQUEST: u32 = 147;
    pub(crate) const SALT: u32 = 149;
    pub(crate) const REQUEST_ID: u32 = 151;
    pub(crate) const CHALLENGE: u32 = 153;
    pub(crate) const STATUS: u32 = 155;
    pub(crate) const INITIALIZATION_VECTOR: u32 = 157;
    pub(crate) const ENCRYPTED_PAYLOAD: u32 = 159;
    pub(crate) const SELECTED_CHALLENGE: u32 = 161;
    pub(crate) const CHALLENGE_STATUS: u32 = 163;
    pub(crate) const REMAINING_TRIES: u32 = 165;
    pub(crate) const REMAINING_TIME: u32 = 167;
    pub(crate) const ISSUED_CERT_NAME: u32 = 169;
    pub(crate) const ERROR_CODE: u32 = 171;
    pub(crate) const ERROR_INFO: u32 = 173;
    pub(crate) const AUTHENTICATION_TAG: u32 = 175;

    pub(crate) const SUITE: u32 = 200;
    pub(crate) const KEM_PUBLIC_KEY: u32 = 201;
    pub(crate) const RECIPIENT_REQUEST: u32 = 203;
    pub(crate) const KEM_CIPHERTEXT: u32 = 205;
    pub(crate) const RECIPIENT_TEST: u32 = 207;
    pub(crate) const ISSUED_CERTIFICATE: u32 = 209;
}

/// Values of ErrorCode.
pub(crate) mod code {
    pub(crate) const BAD_INTEREST: u64 = 1;
    pub(crate) const BAD_FORMAT: u64 = 2;
    pub(crate) const BAD_SIGNATURE: u64 = 3;
    pub(crate) const INVALID_PARAMETER: u64 = 4;
    pub(crate) const NAME_NOT_ALLOWED: u64 = 5;
    pub(crate) const BAD_VALIDITY: u64 = 6;
    pub(crate) const OUT_OF_TRIES: u64 = 7;
    pub(crate) const OUT_OF_TIME: u64 = 8;
    /// "No available names", the nearest that the standard has to "try later".
    pub(crate) const UNAVAILABLE: u64 = 9;
}

/// Values of Status.
pub(crate) mod status {
    pub(crate) const CHALLENGE: u64 = 1;
    pub(crate) const SUCCESS: u64 = 3;
}

pub(crate) const CA: Component = Component::generic(b"CA");
pub(crate) const INFO: Component = Component::generic(b"INFO");
pub(crate) const PROBE: Component = Component::generic(b"PROBE");
pub(crate) const NEW: Component = Component::generic(b"NEW");
pub(crate) const CHALLENGE: Component = Component::generic(b"CHALLENGE");
pub(crate) const METADATA: Component = Component::keyword(b"metadata");

/// The name of one of an authority's services, `/identity/CA/verb`.
pub(crate) fn service(identity: &Name, verb: Component) -> Name {
    identity.with(CA).with(verb)
}
