//! The part of NFD's management protocol that applications need, and the name of our status.

pub(crate) mod datasets;
mod parameters;

use std::time::Duration;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Component, DecodeError, Name};

pub(crate) use self::parameters::Parameters;
use crate::fib::Route;

const CONTROL_RESPONSE: u32 = 101;
const STATUS_CODE: u32 = 102;
const STATUS_TEXT: u32 = 103;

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

/// A ControlResponse: the Content of the answer to a command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// As in HTTP: 200 for success.
    pub code: u64,
    /// The forwarder's own words.
    pub text: String,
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
        })
    }

    pub(crate) fn new(code: u64, text: impl ToString) -> Self {
        Self { code, text: text.to_string().chars().take(MAX_TEXT_CHARS).collect() }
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
        });
        wire
    }
}
