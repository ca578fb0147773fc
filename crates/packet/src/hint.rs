//! The ForwardingHint of an Interest: names to route by in place of its own.

use bytes::Bytes;

use crate::tlv::{self, Reader};
use crate::{DecodeError, Name, types};

/// Checks the TLV-VALUE of a hint within `wire`, and says whether it holds any name.
#[cold]
pub(crate) fn check(wire: &Bytes, value: &[u8]) -> Result<bool, DecodeError> {
    let mut reader = Reader::new(value);
    let mut has_name = false;
    let invalid = |_| DecodeError::Invalid(types::FORWARDING_HINT);
    while next_name(wire, &mut reader).map_err(invalid)?.is_some() {
        has_name = true;
    }
    Ok(has_name)
}

/// Reads on to the next name. Like ndn-cxx, it takes the Delegations of the older format.
pub(crate) fn next_name(wire: &Bytes, reader: &mut Reader) -> Result<Option<Name>, DecodeError> {
    while !reader.is_empty() {
        let element = reader.element()?;
        let value = match element.typ {
            types::NAME => element.value,
            types::DELEGATION => {
                let fields = [types::PREFERENCE, types::NAME];
                let [_, name] = Reader::new(element.value).fields(fields)?;
                name.required()?
            }
            typ if tlv::is_critical(typ) => return Err(DecodeError::Unexpected(typ)),
            _ => continue,
        };
        return Name::from_value(wire.slice_ref(value)).map(Some);
    }
    Ok(None)
}
