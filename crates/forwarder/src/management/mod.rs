//! The part of NFD's management protocol that applications need, and the name of our status.

mod announcement;
pub(crate) mod datasets;
mod parameters;

use std::iter;
use std::time::Duration;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Component, DecodeError, Name};

pub(crate) use self::announcement::Announcement;
pub(crate) use self::parameters::Parameters;
use crate::FaceId;
use crate::fib::Route;

const CONTROL_RESPONSE: u32 = 101;
const STATUS_CODE: u32 = 102;
const STATUS_TEXT: u32 = 103;
/// Ours, and even, so that a reader that does not know it skips it.
const CHALLENGE: u32 = 430;

/// A StatusText may quote names, and shares its packet with the command's.
const MAX_TEXT_CHARS: usize = 600;

/// Where a forwarder publishes its [`Status`](crate::Status): as JSON, versioned and segmented.
pub fn status_name() -> Name {
    ["localhost", "ndnseal", "status"]
        .map(|part| Component::generic(part.as_bytes()))
        .into_iter()
        .collect()
}

/// The name of the command that routes `prefix` to the face it is sent on, before it is signed.
pub fn register_command(prefix: &Name) -> Name {
    rib_command(b"localhost", b"register", Parameters::named(prefix))
}

/// The name of the command that undoes [`register_command`], before it is signed.
pub fn unregister_command(prefix: &Name) -> Name {
    rib_command(b"localhost", b"unregister", Parameters::named(prefix))
}

/// As [`register_command`], with the origin `client`, which a forwarder hands on to its routing
/// daemon.
pub fn expose_command(prefix: &Name) -> Name {
    rib_command(b"localhost", b"register", from_client(prefix))
}

/// The name of the command that undoes [`expose_command`], before it is signed.
pub fn unexpose_command(prefix: &Name) -> Name {
    rib_command(b"localhost", b"unregister", from_client(prefix))
}

/// As [`register_command`], for a forwarder one hop away, which keeps the route for `lease`.
///
/// The route has NFD's origin `client`, which is what a hub hands on to its routing daemon.
///
/// ```
/// use std::time::Duration;
///
/// use ndnseal_forwarder::management::remote_register_command;
///
/// let command = remote_register_command(&"/lab".parse()?, Duration::from_secs(60));
/// assert_eq!(command.prefix(4).to_string(), "/localhop/nfd/rib/register");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn remote_register_command(prefix: &Name, lease: Duration) -> Name {
    let parameters = Parameters { expiration_ms: Some(millis(lease)), ..from_client(prefix) };
    rib_command(b"localhop", b"register", parameters)
}

/// The name of the command that undoes [`remote_register_command`], before it is signed.
pub fn remote_unregister_command(prefix: &Name) -> Name {
    rib_command(b"localhop", b"unregister", from_client(prefix))
}

/// The command that tells a routing daemon of an exposed prefix with its cost, or of its end.
pub(crate) fn readvertise_command(prefix: &Name, cost: Option<u64>) -> Name {
    let verb: &[u8] = if cost.is_some() { b"register" } else { b"unregister" };
    let parameters = Parameters { cost, ..from_client(prefix) }.encode();
    let parts = [b"localhost".as_slice(), b"nlsr", b"rib", verb, &parameters];
    parts.map(Component::generic).into_iter().collect()
}

fn from_client(prefix: &Name) -> Parameters {
    Parameters { origin: Some(Route::CLIENT.into()), ..Parameters::named(prefix) }
}

fn rib_command(scope: &[u8], verb: &[u8], parameters: Parameters) -> Name {
    let parameters = parameters.encode();
    let parts = [scope, b"nfd", b"rib", verb, &parameters];
    parts.map(Component::generic).into_iter().collect()
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Names one face of one run of a forwarder. A `/localhop` command that is signed with it is of no
/// use anywhere else.
///
/// A client starts with the default, which no forwarder has. The refusal gives it the right one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Challenge([u8; 16]);

impl Challenge {
    pub(crate) fn new(run: u64, face: FaceId) -> Self {
        Self((u128::from(run) << 64 | u128::from(face.0)).to_be_bytes())
    }

    /// The ApplicationParameters of a command.
    pub fn encode(&self) -> Vec<u8> {
        let mut wire = Vec::new();
        tlv::put(&mut wire, CHALLENGE, &self.0);
        wire
    }

    /// The challenge among the elements in `wire`.
    pub(crate) fn find(wire: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(wire);
        let found = iter::from_fn(|| reader.element().ok()).find(|it| it.typ == CHALLENGE)?;
        found.value.try_into().ok().map(Self)
    }
}

/// A ControlResponse: the Content of the answer to a command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// As in HTTP: 200 for success.
    pub code: u64,
    /// The forwarder's own words.
    pub text: String,
    /// Set if the command should be sent again with this.
    pub challenge: Option<Challenge>,
}

impl Response {
    /// Decodes the Content of an answer.
    pub fn decode(content: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(tlv::only(content, CONTROL_RESPONSE)?);
        let code = tlv::integer(reader.expect(STATUS_CODE)?.value);
        let text = reader.expect(STATUS_TEXT).map_or(&[][..], |text| text.value);
        Ok(Self {
            code: code.ok_or(DecodeError::Invalid(STATUS_CODE))?,
            text: String::from_utf8_lossy(text).into_owned(),
            challenge: Challenge::find(reader.rest()),
        })
    }

    pub(crate) fn new(code: u64, text: impl ToString) -> Self {
        let text = text.to_string().chars().take(MAX_TEXT_CHARS).collect();
        Self { code, text, challenge: None }
    }

    pub(crate) fn malformed() -> Self {
        Self::new(400, "malformed ControlParameters")
    }

    pub(crate) fn encode(&self, body: &Parameters) -> Vec<u8> {
        let mut wire = Vec::new();
        tlv::put_nested(&mut wire, CONTROL_RESPONSE, |out| {
            tlv::put_integer(out, STATUS_CODE, self.code);
            tlv::put(out, STATUS_TEXT, self.text.as_bytes());
            // Even an empty one: without it, ndnd's tools do not show the code and the text.
            out.extend(body.encode());
            out.extend(self.challenge.iter().flat_map(Challenge::encode));
        });
        wire
    }
}
