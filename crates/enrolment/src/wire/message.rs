//! A message: a run of TLV elements, some of which may repeat.

use ndnseal_packet::tlv::{self, Element, Reader};
use ndnseal_packet::{Bytes, Data, DecodeError, Name, types};
use ndnseal_security::Certificate;

use super::typ;

/// The elements of one message, found by type.
pub(crate) struct Message<'a>(Vec<Element<'a>>);

impl<'a> Message<'a> {
    /// Reads `bytes`, and refuses a critical element that is not among the `known`.
    pub(crate) fn parse(bytes: &'a [u8], known: &[u32]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(bytes);
        let mut elements = Vec::new();
        while !reader.is_empty() {
            let element = reader.element()?;
            if known.contains(&element.typ) {
                elements.push(element);
            } else {
                // A record with no fields skips what may be skipped, and refuses the rest.
                Reader::new(element.wire).fields([])?;
            }
        }
        Ok(Self(elements))
    }

    pub(crate) fn all(&self, typ: u32) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |element| element.typ == typ).map(|element| element.value)
    }

    pub(crate) fn optional(&self, typ: u32) -> Result<Option<&'a [u8]>, DecodeError> {
        let mut values = self.all(typ);
        let first = values.next();
        if values.next().is_some() { Err(DecodeError::Unexpected(typ)) } else { Ok(first) }
    }

    pub(crate) fn bytes(&self, typ: u32) -> Result<&'a [u8], DecodeError> {
        self.optional(typ)?.ok_or(DecodeError::Missing(typ))
    }

    pub(crate) fn array<const N: usize>(&self, typ: u32) -> Result<[u8; N], DecodeError> {
        self.bytes(typ)?.try_into().map_err(|_| DecodeError::Invalid(typ))
    }

    pub(crate) fn integer(&self, typ: u32) -> Result<u64, DecodeError> {
        tlv::integer(self.bytes(typ)?).ok_or(DecodeError::Invalid(typ))
    }

    /// The Name element inside element `typ`.
    pub(crate) fn name(&self, typ: u32) -> Result<Name, DecodeError> {
        Name::from_value(Bytes::copy_from_slice(tlv::only(self.bytes(typ)?, types::NAME)?))
    }

    /// The Data packet inside element `typ`.
    pub(crate) fn data(&self, typ: u32) -> Result<Data, DecodeError> {
        Data::decode(Bytes::copy_from_slice(self.bytes(typ)?))
    }

    pub(crate) fn certificate(&self, typ: u32) -> Result<Certificate, DecodeError> {
        Certificate::from_packet(&self.data(typ)?).map_err(|_| DecodeError::Invalid(typ))
    }

    /// The ParameterValue that follows the ParameterKey `key`.
    pub(crate) fn parameter(&self, key: &str) -> Option<&'a [u8]> {
        self.0.windows(2).find_map(|pair| {
            let is_key = pair[0].typ == typ::PARAMETER_KEY && pair[0].value == key.as_bytes();
            (is_key && pair[1].typ == typ::PARAMETER_VALUE).then_some(pair[1].value)
        })
    }
}

/// Appends element `typ`, with a Name element inside.
pub(crate) fn put_name(out: &mut Vec<u8>, typ: u32, name: &Name) {
    tlv::put_nested(out, typ, |out| tlv::put(out, types::NAME, name.value()));
}

pub(crate) fn put_parameter(out: &mut Vec<u8>, key: &str, value: &[u8]) {
    tlv::put(out, typ::PARAMETER_KEY, key.as_bytes());
    tlv::put(out, typ::PARAMETER_VALUE, value);
}
