//! Signed Interests: made in the format of NDN v0.3, and read in the older one too.

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{DecodeError, Interest, Name, SignatureInfo, types};
use ndnseal_security::{Error, PrivateKey, PublicKey};

use super::Message;

/// The elements of an InterestSignatureInfo. The last is SignatureSeqNum.
const INFO_FIELDS: [u32; 5] =
    [types::SIGNATURE_TYPE, types::KEY_LOCATOR, types::SIGNATURE_NONCE, types::SIGNATURE_TIME, 42];

/// Signs with a SignatureNonce and a SignatureTime, both of which NDNts demands.
pub(crate) fn sign(
    name: Name,
    parameters: &[u8],
    key: &PrivateKey,
    info: &SignatureInfo,
    time_ms: u64,
) -> Result<Interest, Error> {
    let mut info = info.clone();
    info.nonce = Some(crate::random::<8>()?.to_vec().into());
    info.time = Some(time_ms);
    let mut outcome = Ok(());
    let interest = Interest::builder(name).must_be_fresh().sign(parameters, &info, |signed| {
        key.sign(signed).unwrap_or_else(|error| {
            outcome = Err(error);
            Vec::new()
        })
    });
    outcome.map(|()| interest)
}

/// An Interest's signature, not yet checked.
pub(crate) struct Signature<'a> {
    covered: Vec<u8>,
    value: &'a [u8],
    signature_type: u64,
    /// The SignatureTime. ndnd and ndn-cxx send none.
    pub(crate) time_ms: Option<u64>,
}

impl<'a> Signature<'a> {
    /// The signature of `interest`, whose name must go on from `base` with its parameters digest.
    pub(crate) fn of(interest: &'a Interest, base: &Name) -> Result<Self, DecodeError> {
        let rest = interest.name().after(base).ok_or(DecodeError::Invalid(types::NAME))?;
        let rest: Vec<_> = rest.collect();
        if rest.first().is_none_or(|digest| digest.typ() != types::PARAMETERS_DIGEST) {
            return Err(DecodeError::Missing(types::PARAMETERS_DIGEST));
        }
        match rest[1..] {
            [] => Self::in_elements(interest, base),
            // The C++ client puts both in the name, and signs all of the name before the last.
            [info, value] => Self::new(
                interest.name().prefix(base.len() + 2).value().into(),
                tlv::only(info.value(), types::SIGNATURE_INFO)?,
                tlv::only(value.value(), types::SIGNATURE_VALUE)?,
            ),
            _ => Err(DecodeError::Invalid(types::NAME)),
        }
    }

    pub(crate) fn is_by(&self, key: &PublicKey) -> bool {
        key.algorithm().signature_type() == Some(self.signature_type)
            && key.verify(&self.covered, self.value)
    }

    fn in_elements(interest: &'a Interest, base: &Name) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(tlv::only(interest.wire(), types::INTEREST)?);
        let parameters = loop {
            let element = reader.element()?;
            if element.typ == types::APPLICATION_PARAMETERS {
                break element;
            }
        };
        let info = reader.expect(types::INTEREST_SIGNATURE_INFO)?;
        let value = reader.expect(types::INTEREST_SIGNATURE_VALUE)?;
        Self::new([base.value(), parameters.wire, info.wire].concat(), info.value, value.value)
    }

    fn new(covered: Vec<u8>, info: &[u8], value: &'a [u8]) -> Result<Self, DecodeError> {
        let info = Message::parse(info, &INFO_FIELDS)?;
        let time = info.optional(types::SIGNATURE_TIME)?;
        Ok(Self {
            covered,
            value,
            signature_type: info.integer(types::SIGNATURE_TYPE)?,
            time_ms: time.map(|_| info.integer(types::SIGNATURE_TIME)).transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use ndnseal_packet::Component;
    use ndnseal_security::Algorithm;

    use super::*;

    #[test]
    fn a_signature_in_the_name_covers_the_digest_of_the_parameters() {
        let key = PrivateKey::generate(Algorithm::EcdsaP256).unwrap();
        let base: Name = "/lab/CA/NEW".parse().unwrap();
        let mut info = Vec::new();
        tlv::put(&mut info, types::SIGNATURE_INFO, &SignatureInfo::new(3, None).value());
        let name_for = |parameters: &[u8]| {
            let unsigned = Interest::builder(base.clone()).build_with_parameters(parameters);
            unsigned.name().with(Component::generic(&info))
        };
        let mut value = Vec::new();
        tlv::put(&mut value, types::SIGNATURE_VALUE, &key.sign(name_for(b"a").value()).unwrap());

        for (parameters, is_genuine) in [(b"a", true), (b"b", false)] {
            let name = name_for(parameters).with(Component::generic(&value));
            let interest = Interest::builder(name).build();
            let signature = Signature::of(&interest, &base).unwrap();
            assert_eq!(signature.is_by(key.public_key()), is_genuine);
        }
    }
}
