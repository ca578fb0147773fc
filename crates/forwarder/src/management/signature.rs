//! The signature of a command, in the format of NDN v0.3.

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, DecodeError, Interest, Name, types};
use ndnseal_security::PublicKey;

/// What a command says of its signer. Nothing here is true until [`is_by`](Self::is_by) holds.
#[derive(Debug)]
pub(crate) struct Signature {
    /// The KeyLocator.
    pub(crate) locator: Name,
    /// The SignatureTime, since the Unix epoch.
    pub(crate) time_ms: u64,
    signature_type: u64,
    covered: Vec<u8>,
    value: Vec<u8>,
}

impl Signature {
    /// Refuses a signature that names no key or has no time.
    pub(crate) fn of(interest: &Interest) -> Result<Self, DecodeError> {
        interest.parameters()?;
        let (base, _) = (interest.name().split_last())
            .filter(|(_, last)| last.typ() == types::PARAMETERS_DIGEST)
            .ok_or(DecodeError::Missing(types::PARAMETERS_DIGEST))?;

        let mut reader = Reader::new(tlv::only(interest.wire(), types::INTEREST)?);
        let mut parameters = reader.element()?;
        while parameters.typ != types::APPLICATION_PARAMETERS {
            parameters = reader.element()?;
        }
        let info = reader.expect(types::INTEREST_SIGNATURE_INFO)?;
        let value = reader.expect(types::INTEREST_SIGNATURE_VALUE)?;

        let fields = [types::SIGNATURE_TYPE, types::KEY_LOCATOR, types::SIGNATURE_TIME];
        let [signature_type, locator, time] = Reader::new(info.value).fields(fields)?;
        let locator = tlv::only(locator.required()?, types::NAME)?;
        Ok(Self {
            locator: Name::from_value(Bytes::copy_from_slice(locator))?,
            time_ms: time.integer()?,
            signature_type: signature_type.integer()?,
            covered: [base.value(), parameters.wire, info.wire].concat(),
            value: value.value.into(),
        })
    }

    pub(crate) fn is_by(&self, key: &PublicKey) -> bool {
        key.algorithm().signature_type() == Some(self.signature_type)
            && key.verify(&self.covered, &self.value)
    }
}
