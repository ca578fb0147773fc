//! Reading the signature of a signed Interest.

use alloc::vec::Vec;

use bytes::Bytes;

use crate::tlv::{self, Reader};
use crate::{DecodeError, Interest, Name, SignatureInfo, types};

/// The signature of an Interest. Nothing here is true until a key has verified it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InterestSignature {
    /// The Interest's name up to its parameters digest.
    pub name: Name,
    /// The algorithm, the key and the time.
    pub info: SignatureInfo,
    /// The bytes that were signed.
    pub signed_portion: Vec<u8>,
    /// The signature value.
    pub value: Bytes,
}

impl Interest {
    /// The signature, which covers the name and the parameters.
    ///
    /// NDN v0.3 puts it after the parameters. The C++ NDNCERT client puts it in two name components
    /// after the parameters digest, and that form is read too.
    ///
    /// ```
    /// use ndnseal_packet::{Interest, Name, SignatureInfo};
    ///
    /// let name: Name = "/lab/command".parse()?;
    /// let info = SignatureInfo::new(5, Some("/lab/KEY/1".parse()?));
    /// let sign = |signed: &[u8]| Ok::<_, std::convert::Infallible>(signed.to_vec());
    /// let Ok(interest) = Interest::builder(name.clone()).sign(b"on", &info, sign);
    /// let signature = interest.signature()?;
    /// assert_eq!((signature.name, signature.info), (name, info));
    /// assert_eq!(signature.value, signature.signed_portion);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn signature(&self) -> Result<InterestSignature, DecodeError> {
        self.parameters()?;
        let components: Vec<_> = self.name().components().collect();
        let digest = components.iter().position(|it| it.typ() == types::PARAMETERS_DIGEST);
        let digest = digest.ok_or(DecodeError::Missing(types::PARAMETERS_DIGEST))?;
        let name = self.name().prefix(digest);

        let (signed_portion, info, value) = match components[digest + 1..] {
            [] => {
                let mut reader = Reader::new(tlv::only(self.wire(), types::INTEREST)?);
                let mut parameters = reader.element()?;
                while parameters.typ != types::APPLICATION_PARAMETERS {
                    parameters = reader.element()?;
                }
                let info = reader.expect(types::INTEREST_SIGNATURE_INFO)?;
                let value = reader.expect(types::INTEREST_SIGNATURE_VALUE)?;
                ([name.value(), parameters.wire, info.wire].concat(), info.value, value.value)
            }
            [info, value] => (
                self.name().prefix(digest + 2).value().into(),
                tlv::only(info.value(), types::SIGNATURE_INFO)?,
                tlv::only(value.value(), types::SIGNATURE_VALUE)?,
            ),
            _ => return Err(DecodeError::Invalid(types::NAME)),
        };
        // Copies, so that a kept signature does not keep the whole receive buffer alive.
        Ok(InterestSignature {
            name: name.detached(),
            info: SignatureInfo::decode(&Bytes::copy_from_slice(info))?,
            signed_portion,
            value: Bytes::copy_from_slice(value),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Component;

    fn element(typ: u32, value: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        tlv::put(&mut out, typ, value);
        out
    }

    #[test]
    fn a_signature_in_the_name_covers_the_parameters_through_their_digest() {
        let base: Name = "/lab/CA/NEW".parse().unwrap();
        let info = SignatureInfo::new(3, None);
        let unsigned = Interest::builder(base.clone()).build_with_parameters(b"a");
        let signed = unsigned
            .name()
            .with(Component::generic(&element(types::SIGNATURE_INFO, &info.value())));
        let name = signed.with(Component::generic(&element(types::SIGNATURE_VALUE, b"value")));
        let carrying = |parameters: &[u8]| {
            let parameters = element(types::APPLICATION_PARAMETERS, parameters);
            let value = [element(types::NAME, name.value()), parameters].concat();
            Interest::decode(element(types::INTEREST, &value).into()).unwrap()
        };

        let signed_portion = signed.value().into();
        let expected =
            InterestSignature { name: base, info, signed_portion, value: "value".into() };
        assert_eq!(carrying(b"a").signature(), Ok(expected));
        assert_eq!(carrying(b"b").signature(), Err(DecodeError::Invalid(types::PARAMETERS_DIGEST)));
        assert_eq!(unsigned.signature(), Err(DecodeError::Missing(types::INTEREST_SIGNATURE_INFO)));
    }
}
