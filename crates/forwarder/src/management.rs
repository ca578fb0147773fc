//! The part of NFD's management protocol that applications need, and the name of our status.

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, Component, DecodeError, Name, types};

const CONTROL_RESPONSE: u32 = 101;
const STATUS_CODE: u32 = 102;
const STATUS_TEXT: u32 = 103;
const CONTROL_PARAMETERS: u32 = 104;
const FACE_ID: u32 = 105;
const COST: u32 = 106;
const STRATEGY: u32 = 107;
const FLAGS: u32 = 108;
const ORIGIN: u32 = 111;

/// Where a forwarder publishes its [`Status`](crate::Status): as JSON, versioned and segmented.
pub fn status_name() -> Name {
    ["localhost", "ndnseal", "status"]
        .map(|part| Component::generic(part.as_bytes()))
        .into_iter()
        .collect()
}

/// The name of the command that routes `prefix` to the face it is sent on, before it is signed.
pub fn register_command(prefix: &Name) -> Name {
    rib_command(b"register", prefix)
}

/// The name of the command that undoes [`register_command`], before it is signed.
pub fn unregister_command(prefix: &Name) -> Name {
    rib_command(b"unregister", prefix)
}

fn rib_command(verb: &[u8], prefix: &Name) -> Name {
    let parameters = Parameters { name: Some(prefix.clone()), ..Parameters::default() }.encode();
    let parts = [b"localhost", &b"nfd"[..], b"rib", verb, &parameters];
    parts.map(Component::generic).into_iter().collect()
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
        Self { code, text: text.to_string() }
    }

    pub(crate) fn encode(&self, body: Option<&Parameters>) -> Vec<u8> {
        let mut wire = Vec::new();
        tlv::put_nested(&mut wire, CONTROL_RESPONSE, |out| {
            tlv::put_integer(out, STATUS_CODE, self.code);
            tlv::put(out, STATUS_TEXT, self.text.as_bytes());
            if let Some(body) = body {
                out.extend(body.encode());
            }
        });
        wire
    }
}

/// The ControlParameters that we act on or must echo.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parameters {
    pub(crate) name: Option<Name>,
    pub(crate) face: Option<u64>,
    pub(crate) origin: Option<u64>,
    pub(crate) cost: Option<u64>,
    pub(crate) flags: Option<u64>,
    pub(crate) strategy: Option<Name>,
}

impl Parameters {
    /// Like NFD, takes the fields in any order and skips the unknown.
    pub(crate) fn decode(wire: &[u8]) -> Result<Self, DecodeError> {
        let name = |value| Name::from_value(Bytes::copy_from_slice(value));
        let mut parameters = Self::default();
        let mut reader = Reader::new(tlv::only(wire, CONTROL_PARAMETERS)?);
        while !reader.is_empty() {
            let tlv::Element { typ, value, .. } = reader.element()?;
            let integer = || tlv::integer(value).ok_or(DecodeError::Invalid(typ));
            match typ {
                types::NAME => parameters.name = Some(name(value)?),
                FACE_ID => parameters.face = Some(integer()?),
                ORIGIN => parameters.origin = Some(integer()?),
                COST => parameters.cost = Some(integer()?),
                FLAGS => parameters.flags = Some(integer()?),
                STRATEGY => parameters.strategy = Some(name(tlv::only(value, types::NAME)?)?),
                _ => {}
            }
        }
        Ok(parameters)
    }

    fn encode(&self) -> Vec<u8> {
        let mut wire = Vec::new();
        tlv::put_nested(&mut wire, CONTROL_PARAMETERS, |out| {
            if let Some(name) = &self.name {
                tlv::put(out, types::NAME, name.value());
            }
            let numbers = [
                (FACE_ID, self.face),
                (ORIGIN, self.origin),
                (COST, self.cost),
                (FLAGS, self.flags),
            ];
            for (typ, number) in numbers {
                if let Some(number) = number {
                    tlv::put_integer(out, typ, number);
                }
            }
            if let Some(name) = &self.strategy {
                tlv::put_nested(out, STRATEGY, |out| tlv::put(out, types::NAME, name.value()));
            }
        });
        wire
    }
}
