use alloc::vec::Vec;

use bytes::Bytes;

use crate::tlv::{self, Reader};
use crate::{DecodeError, Name, types};

/// How a packet says it is signed. Nothing here is true until the signature is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SignatureInfo {
    /// The SignatureType.
    pub signature_type: u64,
    /// The KeyLocator, if it is a name.
    pub key_locator: Option<Name>,
    /// A certificate's NotBefore and NotAfter, each as `YYYYMMDDThhmmss`.
    pub validity: Option<[[u8; 15]; 2]>,
    /// A signed Interest's SignatureNonce.
    pub nonce: Option<Bytes>,
    /// A signed Interest's SignatureTime, in milliseconds since the Unix epoch.
    pub time: Option<u64>,
    /// Whether a certificate declares that its key publishes a revocation list.
    pub publishes_revocations: bool,
}

impl SignatureInfo {
    /// The SignatureType of a plain SHA-256 digest.
    pub const DIGEST_SHA256: u64 = 0;

    /// The given type and KeyLocator, and no other field.
    pub fn new(signature_type: u64, key_locator: Option<Name>) -> Self {
        Self {
            signature_type,
            key_locator,
            validity: None,
            nonce: None,
            time: None,
            publishes_revocations: false,
        }
    }

    pub(crate) fn decode(value: &Bytes) -> Result<Self, DecodeError> {
        // ndnd's certificates have a SignatureTime, and put it before the ValidityPeriod.
        let [signature_type, locator, nonce, time, validity, late_nonce, late_time, declared] =
            Reader::new(value).fields([
                types::SIGNATURE_TYPE,
                types::KEY_LOCATOR,
                types::SIGNATURE_NONCE,
                types::SIGNATURE_TIME,
                types::VALIDITY_PERIOD,
                types::SIGNATURE_NONCE,
                types::SIGNATURE_TIME,
                types::PUBLISHES_REVOCATIONS,
            ])?;
        let [name, _digest] = Reader::new(locator.optional().unwrap_or_default())
            .fields([types::NAME, types::KEY_DIGEST])?;
        let validity = validity.if_present(|period| {
            let [from, to] =
                Reader::new(period.required()?).fields([types::NOT_BEFORE, types::NOT_AFTER])?;
            Ok([from.array()?, to.array()?])
        })?;
        Ok(Self {
            signature_type: signature_type.integer()?,
            key_locator: name
                .optional()
                .map(|name| Name::from_value(value.slice_ref(name)))
                .transpose()?,
            validity,
            nonce: nonce.optional().or(late_nonce.optional()).map(|nonce| value.slice_ref(nonce)),
            time: time
                .if_present(tlv::Field::integer)?
                .or(late_time.if_present(tlv::Field::integer)?),
            publishes_revocations: declared.optional().is_some(),
        })
    }

    /// The TLV-VALUE, which a Data packet and an Interest wrap in different types.
    pub fn value(&self) -> Vec<u8> {
        let mut out = Vec::new();
        tlv::put_integer(&mut out, types::SIGNATURE_TYPE, self.signature_type);
        if let Some(name) = &self.key_locator {
            tlv::put_nested(&mut out, types::KEY_LOCATOR, |out| {
                tlv::put(out, types::NAME, name.value())
            });
        }
        if let Some([from, to]) = &self.validity {
            tlv::put_nested(&mut out, types::VALIDITY_PERIOD, |out| {
                tlv::put(out, types::NOT_BEFORE, from);
                tlv::put(out, types::NOT_AFTER, to);
            });
        }
        if let Some(nonce) = &self.nonce {
            tlv::put(&mut out, types::SIGNATURE_NONCE, nonce);
        }
        if let Some(time) = self.time {
            tlv::put_integer(&mut out, types::SIGNATURE_TIME, time);
        }
        if self.publishes_revocations {
            tlv::put(&mut out, types::PUBLISHES_REVOCATIONS, &[]);
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_time_may_stand_on_either_side_of_the_validity_period() {
        let mut info = SignatureInfo::new(5, None);
        (info.validity, info.time) = (Some([*b"20260101T000000"; 2]), Some(7));
        let mut value = info.value();
        assert_eq!(SignatureInfo::decode(&value.clone().into()), Ok(info.clone()));
        value[3..].rotate_right(3);
        assert_eq!(SignatureInfo::decode(&value.into()), Ok(info));
    }
}
