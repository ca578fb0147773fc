//! Names and their components.

use alloc::vec::Vec;
use core::mem;

use bytes::{Bytes, BytesMut};

use crate::tlv::{self, Reader};
use crate::{DecodeError, arena, types};

/// An NDN name, held as its encoded components.
///
/// Because every element has one encoding, byte order is NDN's canonical order and a prefix of
/// the name is a prefix of the bytes.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Bytes);

impl Name {
    /// The name with no components, `/`.
    pub const fn root() -> Self {
        Self(Bytes::new())
    }

    /// Checks and wraps the TLV-VALUE of a Name element.
    #[inline]
    pub fn from_value(value: Bytes) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(&value);
        while !reader.is_empty() {
            let element = reader.element()?;
            Component::new(element.typ, element.value)?;
        }
        Ok(Self(value))
    }

    /// As [`from_value`](Self::from_value), for the name of an Interest, which is not the root
    /// and has at most one parameters digest.
    #[inline]
    pub(crate) fn of_interest(value: Bytes) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(&value);
        let mut has_digest = false;
        while !reader.is_empty() {
            let element = reader.element()?;
            Component::new(element.typ, element.value)?;
            if element.typ == types::PARAMETERS_DIGEST && mem::replace(&mut has_digest, true) {
                return Err(DecodeError::Invalid(types::PARAMETERS_DIGEST));
            }
        }
        if value.is_empty() {
            return Err(DecodeError::Invalid(types::NAME));
        }
        Ok(Self(value))
    }

    /// The encoded components: the TLV-VALUE of the Name element.
    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.0
    }

    /// A copy that does not keep the buffer of the packet it came in alive.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// The components, first to last.
    #[inline]
    pub fn components(&self) -> Components<'_> {
        Components(Reader::new(&self.0))
    }

    /// The number of components.
    pub fn len(&self) -> usize {
        self.components().count()
    }

    /// Whether this is the root name.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first `count` components, or all of them if there are fewer.
    pub fn prefix(&self, count: usize) -> Self {
        let len: usize = self.components().take(count).map(|part| part.encoded_len()).sum();
        Self(self.0.slice(..len))
    }

    /// The last component and the name before it.
    pub fn split_last(&self) -> Option<(Self, Component<'_>)> {
        let last = self.components().last()?;
        Some((Self(self.0.slice(..self.0.len() - last.encoded_len())), last))
    }

    /// Whether `prefix` is this name or a prefix of it.
    #[inline]
    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// The components that follow `prefix`, if this name starts with it.
    #[inline]
    pub fn after(&self, prefix: &Self) -> Option<Components<'_>> {
        self.0.strip_prefix(prefix.value()).map(|rest| Components(Reader::new(rest)))
    }

    /// This name with one more component.
    #[must_use]
    pub fn with(&self, component: Component<'_>) -> Self {
        self.extended(component.encoded_len(), |out| tlv::put(out, component.typ, component.value))
    }

    /// This name with a version component appended.
    #[must_use]
    pub fn with_version(&self, version: u64) -> Self {
        self.with_number(types::VERSION, version)
    }

    /// This name with a segment component appended.
    #[must_use]
    pub fn with_segment(&self, segment: u64) -> Self {
        self.with_number(types::SEGMENT, segment)
    }

    /// This name with a sequence number component appended.
    #[must_use]
    pub fn with_sequence(&self, sequence: u64) -> Self {
        self.with_number(types::SEQUENCE_NUM, sequence)
    }

    /// As [`with_segment`](Self::with_segment), in memory that is cut from `arena`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_segment_in(&self, segment: u64, arena: &mut BytesMut) -> Self {
        let len = self.0.len() + tlv::element_len(types::SEGMENT, tlv::integer_len(segment));
        Self(arena::cut(arena, len, |out| {
            out.extend_from_slice(&self.0);
            tlv::put_integer(out, types::SEGMENT, segment);
        }))
    }

    fn with_number(&self, typ: u32, number: u64) -> Self {
        let len = tlv::element_len(typ, tlv::integer_len(number));
        self.extended(len, |out| tlv::put_integer(out, typ, number))
    }

    fn extended(&self, extra: usize, append: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut value = Vec::with_capacity(self.0.len() + extra);
        value.extend_from_slice(&self.0);
        append(&mut value);
        Self(value.into())
    }
}

impl<'a> FromIterator<Component<'a>> for Name {
    fn from_iter<I: IntoIterator<Item = Component<'a>>>(components: I) -> Self {
        let mut value = Vec::new();
        for component in components {
            tlv::put(&mut value, component.typ, component.value);
        }
        Self(value.into())
    }
}

/// One component of a [`Name`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Component<'a> {
    typ: u32,
    value: &'a [u8],
}

impl<'a> Component<'a> {
    /// A component of any type from 1 to 65535. The two digest types take 32 bytes.
    #[inline]
    pub fn new(typ: u32, value: &'a [u8]) -> Result<Self, DecodeError> {
        match typ {
            types::IMPLICIT_DIGEST | types::PARAMETERS_DIGEST if value.len() == 32 => {}
            3..=0xffff => {}
            _ => return Err(DecodeError::Invalid(types::NAME)),
        }
        Ok(Self { typ, value })
    }

    /// An ordinary component.
    pub const fn generic(value: &'a [u8]) -> Self {
        Self { typ: types::GENERIC, value }
    }

    /// A keyword component, written `32=value`.
    pub const fn keyword(value: &'a [u8]) -> Self {
        Self { typ: types::KEYWORD, value }
    }

    /// The TLV-TYPE.
    #[inline]
    pub fn typ(&self) -> u32 {
        self.typ
    }

    /// The TLV-VALUE.
    #[inline]
    pub fn value(&self) -> &'a [u8] {
        self.value
    }

    /// The size of the component with its type and length.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        tlv::element_len(self.typ, self.value.len())
    }

    /// The number held, if the type is `typ` and the number is in its shortest form.
    ///
    /// A padded number makes a different name, so it must not pass for the same segment.
    #[inline]
    pub fn number(&self, typ: u32) -> Option<u64> {
        let number = tlv::integer(self.value).filter(|_| self.typ == typ)?;
        (tlv::integer_len(number) == self.value.len()).then_some(number)
    }
}

/// An iterator over the components of a [`Name`].
#[derive(Clone, Debug)]
pub struct Components<'a>(Reader<'a>);

impl<'a> Iterator for Components<'a> {
    type Item = Component<'a>;

    #[inline]
    fn next(&mut self) -> Option<Component<'a>> {
        // The name was checked when it was made, so the only error is its end.
        self.0.element().ok().map(|element| Component { typ: element.typ, value: element.value })
    }
}
