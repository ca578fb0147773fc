//! Interest packets: decoding, building and signing.

use alloc::vec::Vec;
use core::iter;
use core::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use sha2::{Digest, Sha256};

use crate::data::millis;
use crate::tlv::{self, Field, Reader};
use crate::{Component, Data, DecodeError, Name, SignatureInfo, arena, hint, types};

/// The packet format's InterestLifetime for an Interest that states none.
const DEFAULT_LIFETIME_MS: u64 = 4000;

/// The elements that may follow the Name, in order.
const FIELDS: [u32; 9] = [
    types::CAN_BE_PREFIX,
    types::MUST_BE_FRESH,
    types::FORWARDING_HINT,
    types::NONCE,
    types::INTEREST_LIFETIME,
    types::HOP_LIMIT,
    types::APPLICATION_PARAMETERS,
    types::INTEREST_SIGNATURE_INFO,
    types::INTEREST_SIGNATURE_VALUE,
];

/// A well-formed Interest packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interest {
    wire: Bytes,
    name: Name,
    can_be_prefix: bool,
    must_be_fresh: bool,
    has_hint: bool,
    nonce: Option<u32>,
    lifetime_ms: u64,
    hop_limit: Option<u8>,
}

impl Interest {
    /// Starts an Interest for `name`, which must not be the root.
    ///
    /// An Interest has at most one parameters digest, so all but the last are left out.
    pub fn builder(name: Name) -> InterestBuilder {
        InterestBuilder {
            name,
            can_be_prefix: false,
            must_be_fresh: false,
            nonce: None,
            lifetime: None,
            hop_limit: None,
        }
    }

    /// Decodes exactly one Interest element. The parameters digest is left to
    /// [`parameters`](Self::parameters).
    pub fn decode(wire: Bytes) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(tlv::only(&wire, types::INTEREST)?);
        let name = Name::of_interest(wire.slice_ref(reader.expect(types::NAME)?.value))?;
        let [can_be_prefix, must_be_fresh, hint, nonce, lifetime, hop_limit, ..] =
            reader.fields(FIELDS)?;
        Ok(Self {
            name,
            can_be_prefix: can_be_prefix.if_present(Field::array::<0>)?.is_some(),
            must_be_fresh: must_be_fresh.if_present(Field::array::<0>)?.is_some(),
            has_hint: hint.optional().map_or(Ok(false), |value| hint::check(&wire, value))?,
            nonce: nonce.if_present(Field::array)?.map(u32::from_be_bytes),
            lifetime_ms: lifetime.if_present(Field::integer)?.unwrap_or(DEFAULT_LIFETIME_MS),
            hop_limit: hop_limit.if_present(Field::array)?.map(u8::from_be_bytes),
            wire,
        })
    }

    /// The encoded packet.
    #[inline]
    pub fn wire(&self) -> &Bytes {
        &self.wire
    }

    /// The name.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Whether Data with a longer name will do.
    #[inline]
    pub fn can_be_prefix(&self) -> bool {
        self.can_be_prefix
    }

    /// Whether a cache may answer only within the Data's FreshnessPeriod.
    #[inline]
    pub fn must_be_fresh(&self) -> bool {
        self.must_be_fresh
    }

    /// Whether it has a ForwardingHint with a name in it.
    #[inline]
    pub fn has_forwarding_hint(&self) -> bool {
        self.has_hint
    }

    /// The names of the ForwardingHint, most preferred first.
    ///
    /// ```
    /// use ndnseal_packet::{Interest, Name};
    ///
    /// let hint: [Name; 2] = ["/isp/east".parse()?, "/isp/west".parse()?];
    /// let interest = Interest::builder("/lab/notes".parse()?).build().with_forwarding_hint(&hint);
    /// assert!(interest.forwarding_hint().eq(hint));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn forwarding_hint(&self) -> impl Iterator<Item = Name> {
        let mut fields = Reader::new(self.value());
        let mut fields = iter::from_fn(|| fields.element().ok());
        let hint = fields.find(|field| field.typ == types::FORWARDING_HINT);
        let mut names = Reader::new(hint.map_or(&[], |hint| hint.value));
        iter::from_fn(move || hint::next_name(&self.wire, &mut names).ok()?)
    }

    /// The Nonce.
    #[inline]
    pub fn nonce(&self) -> Option<u32> {
        self.nonce
    }

    /// The InterestLifetime, or its default of four seconds.
    #[inline]
    pub fn lifetime(&self) -> Duration {
        Duration::from_millis(self.lifetime_ms)
    }

    /// The HopLimit.
    #[inline]
    pub fn hop_limit(&self) -> Option<u8> {
        self.hop_limit
    }

    /// The ApplicationParameters, or an error if they are not what the name's digest is of.
    ///
    /// ```
    /// use ndnseal_packet::Interest;
    ///
    /// let interest = Interest::builder("/add".parse()?).build_with_parameters(b"2 3");
    /// assert_eq!(interest.parameters(), Ok(Some(&b"2 3"[..])));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn parameters(&self) -> Result<Option<&[u8]>, DecodeError> {
        let digest = self.name.components().find(is_digest).map(|digest| digest.value());
        let mut reader = Reader::new(self.value());
        while !reader.is_empty() {
            let rest = reader.rest();
            let element = reader.element()?;
            if element.typ != types::APPLICATION_PARAMETERS {
                continue;
            }
            if digest != Some(&Sha256::digest(rest)[..]) {
                return Err(DecodeError::Invalid(types::PARAMETERS_DIGEST));
            }
            return Ok(Some(element.value));
        }
        match digest {
            Some(_) => Err(DecodeError::Missing(types::APPLICATION_PARAMETERS)),
            None => Ok(None),
        }
    }

    /// Whether the name of `data` answers this Interest. Freshness is for caches to judge.
    pub fn matches(&self, data: &Data) -> bool {
        if let Some(mut rest) = data.name().after(&self.name) {
            return self.can_be_prefix || rest.next().is_none();
        }
        self.name.split_last().is_some_and(|(name, last)| {
            last.typ() == types::IMPLICIT_DIGEST
                && name == *data.name()
                && last.value() == data.implicit_digest()
        })
    }

    /// A copy with another Nonce.
    #[must_use]
    pub fn with_nonce(&self, nonce: u32) -> Self {
        self.with_field(types::NONCE, Some(&nonce.to_be_bytes()))
    }

    /// A copy with another InterestLifetime.
    #[must_use]
    pub fn with_lifetime(&self, lifetime: Duration) -> Self {
        let ms = millis(lifetime);
        let value = &ms.to_be_bytes()[8 - tlv::integer_len(ms)..];
        self.with_field(types::INTEREST_LIFETIME, Some(value))
    }

    /// A copy with another HopLimit.
    #[must_use]
    pub fn with_hop_limit(&self, hop_limit: u8) -> Self {
        self.with_field(types::HOP_LIMIT, Some(&[hop_limit]))
    }

    /// A copy with another ForwardingHint, or with none if `names` is empty.
    #[must_use]
    pub fn with_forwarding_hint(&self, names: &[Name]) -> Self {
        let mut value = Vec::new();
        for name in names {
            tlv::put(&mut value, types::NAME, name.value());
        }
        self.with_field(types::FORWARDING_HINT, (!names.is_empty()).then_some(&value))
    }

    fn value(&self) -> &[u8] {
        tlv::only(&self.wire, types::INTEREST).expect("the Interest is well formed")
    }

    /// Replaces, inserts or removes one field, and keeps every other element as it came.
    fn with_field(&self, typ: u32, value: Option<&[u8]>) -> Self {
        let rank = |typ| FIELDS.iter().position(|&known| known == typ);
        let old = self.value();
        let mut head = old;
        let mut tail = &old[old.len()..];
        let mut reader = Reader::new(old);
        while let (before, Ok(element)) = (reader.rest(), reader.element()) {
            if rank(element.typ) >= rank(typ) {
                head = &old[..old.len() - before.len()];
                tail = if element.typ == typ { reader.rest() } else { before };
                break;
            }
        }
        let field_len = value.map_or(0, |value| tlv::element_len(typ, value.len()));
        let len = head.len() + field_len + tail.len();
        let mut wire = Vec::with_capacity(tlv::element_len(types::INTEREST, len));
        tlv::put_header(&mut wire, types::INTEREST, len);
        wire.extend_from_slice(head);
        if let Some(value) = value {
            tlv::put(&mut wire, typ, value);
        }
        wire.extend_from_slice(tail);
        Self::decode(wire.into()).expect("the field was put in its place")
    }
}

/// The fields of an [`Interest`].
#[derive(Clone, Debug)]
#[must_use]
pub struct InterestBuilder {
    name: Name,
    can_be_prefix: bool,
    must_be_fresh: bool,
    nonce: Option<u32>,
    lifetime: Option<Duration>,
    hop_limit: Option<u8>,
}

impl InterestBuilder {
    /// Sets CanBePrefix.
    pub fn can_be_prefix(self) -> Self {
        Self { can_be_prefix: true, ..self }
    }

    /// Sets MustBeFresh.
    pub fn must_be_fresh(self) -> Self {
        Self { must_be_fresh: true, ..self }
    }

    /// Sets the Nonce, which should be random.
    pub fn nonce(self, nonce: u32) -> Self {
        Self { nonce: Some(nonce), ..self }
    }

    /// Sets the InterestLifetime.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Sets the HopLimit.
    pub fn hop_limit(self, hop_limit: u8) -> Self {
        Self { hop_limit: Some(hop_limit), ..self }
    }

    /// Encodes the Interest.
    ///
    /// # Panics
    ///
    /// If the name is the root, which no Interest may have.
    pub fn build(self) -> Interest {
        self.encode(&[], None)
    }

    /// As [`build`](Self::build), in memory that is cut from `arena`.
    #[doc(hidden)]
    pub fn build_in(self, arena: &mut BytesMut) -> Interest {
        self.encode(&[], Some(arena))
    }

    /// Encodes the Interest with ApplicationParameters, whose digest is added to the name.
    pub fn build_with_parameters(self, parameters: &[u8]) -> Interest {
        let mut tail = Vec::new();
        tlv::put(&mut tail, types::APPLICATION_PARAMETERS, parameters);
        self.encode_with_digest(&tail)
    }

    /// Encodes a signed Interest, with the signature that `sign` makes of the signed portion.
    pub fn sign<E>(
        self,
        parameters: &[u8],
        info: &SignatureInfo,
        sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Interest, E> {
        let mut tail = Vec::new();
        tlv::put(&mut tail, types::APPLICATION_PARAMETERS, parameters);
        tlv::put(&mut tail, types::INTEREST_SIGNATURE_INFO, &info.value());
        let signed_name: Name = self.name.components().filter(|part| !is_digest(part)).collect();
        let signature = sign(&[signed_name.value(), &tail].concat())?;
        tlv::put(&mut tail, types::INTEREST_SIGNATURE_VALUE, &signature);
        Ok(self.encode_with_digest(&tail))
    }

    fn encode_with_digest(self, tail: &[u8]) -> Interest {
        let digest = Sha256::digest(tail);
        let digest =
            Component::new(types::PARAMETERS_DIGEST, &digest).expect("SHA-256 gives 32 bytes");
        Self { name: self.name.with(digest), ..self }.encode(tail, None)
    }

    fn encode(self, tail: &[u8], mut arena: Option<&mut BytesMut>) -> Interest {
        // Two flags, a Nonce, the longest lifetime and a HopLimit.
        let mut fields = [0; 2 + 2 + 6 + 10 + 3];
        let mut out = &mut fields[..];
        if self.can_be_prefix {
            tlv::put(&mut out, types::CAN_BE_PREFIX, &[]);
        }
        if self.must_be_fresh {
            tlv::put(&mut out, types::MUST_BE_FRESH, &[]);
        }
        if let Some(nonce) = self.nonce {
            tlv::put(&mut out, types::NONCE, &nonce.to_be_bytes());
        }
        if let Some(lifetime) = self.lifetime {
            tlv::put_integer(&mut out, types::INTEREST_LIFETIME, millis(lifetime));
        }
        if let Some(hop_limit) = self.hop_limit {
            tlv::put(&mut out, types::HOP_LIMIT, &[hop_limit]);
        }
        let unused = out.len();
        let fields = &fields[..fields.len() - unused];

        let parts = Parts { name: self.name.value(), fields, tail };
        let len = tlv::element_len(types::INTEREST, parts.len());
        let wire = if let Some(arena) = &mut arena {
            arena::cut(arena, len, |out| parts.put(out))
        } else {
            let mut wire = Vec::with_capacity(len);
            parts.put(&mut wire);
            wire.into()
        };
        match Interest::decode(wire) {
            // The name may be a stranger's, such as a KeyLocator, so this must not panic.
            Err(DecodeError::Invalid(types::PARAMETERS_DIGEST)) => {
                Self { name: with_last_digest_only(&self.name), ..self }.encode(tail, arena)
            }
            decoded => decoded.expect("an Interest's name has at least one component"),
        }
    }
}

/// The value of an Interest that is being built.
struct Parts<'a> {
    name: &'a [u8],
    fields: &'a [u8],
    tail: &'a [u8],
}

impl Parts<'_> {
    fn len(&self) -> usize {
        tlv::element_len(types::NAME, self.name.len()) + self.fields.len() + self.tail.len()
    }

    fn put(&self, out: &mut impl BufMut) {
        tlv::put_header(out, types::INTEREST, self.len());
        tlv::put(out, types::NAME, self.name);
        out.put_slice(self.fields);
        out.put_slice(self.tail);
    }
}

fn is_digest(component: &Component) -> bool {
    component.typ() == types::PARAMETERS_DIGEST
}

#[cold]
fn with_last_digest_only(name: &Name) -> Name {
    let parts = || name.components().enumerate();
    let last = parts().filter(|(_, part)| is_digest(part)).map(|(index, _)| index).last();
    let kept = parts().filter(|(index, part)| !is_digest(part) || Some(*index) == last);
    kept.map(|(_, part)| part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interests_from_one_arena_are_the_same_as_those_built_alone() {
        let prefix: Name = "/a/v=1".parse().unwrap();
        let mut arena = BytesMut::from(&b"left over"[..]);
        let mut shared = Vec::new();
        for segment in 0..300 {
            let name = prefix.with_segment_in(segment, &mut arena);
            shared.push(Interest::builder(name).nonce(7).build_in(&mut arena));
        }
        for (segment, interest) in (0..).zip(shared) {
            assert_eq!(interest, Interest::builder(prefix.with_segment(segment)).nonce(7).build());
        }
    }

    #[test]
    fn parameters_are_given_only_if_the_name_has_their_digest() {
        let builder = || Interest::builder("/a".parse().unwrap());
        assert_eq!(builder().build().parameters(), Ok(None));

        let info = SignatureInfo::new(SignatureInfo::DIGEST_SHA256, None);
        let signed = builder().sign(b"abc", &info, |_| Ok::<_, ()>([1; 32].into())).unwrap();
        for interest in [builder().build_with_parameters(b"abc"), signed] {
            assert_eq!(interest.with_nonce(7).parameters(), Ok(Some(&b"abc"[..])));
            let mut altered = interest.wire().to_vec();
            *altered.last_mut().unwrap() ^= 1;
            assert!(Interest::decode(altered.into()).unwrap().parameters().is_err());
            assert!(Interest::builder(interest.name().clone()).build().parameters().is_err());
        }
    }
}
