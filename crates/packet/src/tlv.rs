//! Type-length-value encoding: one bounds-checked [`Reader`], and functions that append elements.

use alloc::vec::Vec;

use bytes::BufMut;

use crate::DecodeError;

/// Reads consecutive elements and hands out their values as borrowed slices.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

/// One TLV element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Element<'a> {
    /// The TLV-TYPE.
    pub typ: u32,
    /// The TLV-VALUE.
    pub value: &'a [u8],
    /// The whole element, type and length included.
    pub wire: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Starts at the first byte of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether everything has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Reads the next element, whatever its type.
    #[inline(always)]
    pub fn element(&mut self) -> Result<Element<'a>, DecodeError> {
        let (typ, len, body) = header(self.rest)?;
        let (value, rest) = body.split_at_checked(len).ok_or(DecodeError::Truncated)?;
        let wire = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        Ok(Element { typ, value, wire })
    }

    /// Reads the next element, which must be of type `typ`.
    #[inline]
    pub fn expect(&mut self, typ: u32) -> Result<Element<'a>, DecodeError> {
        if self.is_empty() {
            return Err(DecodeError::Missing(typ));
        }
        Some(self.element()?).filter(|found| found.typ == typ).ok_or(DecodeError::Missing(typ))
    }

    /// Reads all that remains as a record whose fields may come in the order of `types`.
    ///
    /// This is NDN's evolvability rule: an element that is unknown, repeated or out of order is
    /// skipped if it is non-critical, and an error otherwise.
    #[inline]
    pub fn fields<const N: usize>(
        mut self,
        types: [u32; N],
    ) -> Result<[Field<'a>; N], DecodeError> {
        let mut fields = types.map(|typ| Field { typ, value: None });
        let mut next = 0;
        while !self.is_empty() {
            let element = self.element()?;
            match types[next..].iter().position(|&typ| typ == element.typ) {
                Some(skipped) => {
                    fields[next + skipped].value = Some(element.value);
                    next += skipped + 1;
                }
                None if is_critical(element.typ) => {
                    return Err(DecodeError::Unexpected(element.typ));
                }
                None => {}
            }
        }
        Ok(fields)
    }
}

/// A place in a record, filled or not. See [`Reader::fields`].
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    typ: u32,
    value: Option<&'a [u8]>,
}

impl<'a> Field<'a> {
    /// The value, if the element was there.
    #[inline]
    pub fn optional(self) -> Option<&'a [u8]> {
        self.value
    }

    /// The value of a required element.
    #[inline]
    pub fn required(self) -> Result<&'a [u8], DecodeError> {
        self.value.ok_or(DecodeError::Missing(self.typ))
    }

    /// The value of a required element of fixed size.
    #[inline]
    pub fn array<const N: usize>(self) -> Result<[u8; N], DecodeError> {
        self.required()?.try_into().map_err(|_| self.invalid())
    }

    /// The value of a required NonNegativeInteger.
    #[inline]
    pub fn integer(self) -> Result<u64, DecodeError> {
        integer(self.required()?).ok_or(self.invalid())
    }

    /// Applies one of the other accessors if the element was there.
    #[inline]
    pub fn if_present<T>(
        self,
        read: impl FnOnce(Self) -> Result<T, DecodeError>,
    ) -> Result<Option<T>, DecodeError> {
        self.value.map(|_| read(self)).transpose()
    }

    /// The error that blames this field's value.
    #[inline]
    pub fn invalid(self) -> DecodeError {
        DecodeError::Invalid(self.typ)
    }
}

/// The value of the single element of type `typ` that `wire` must consist of.
#[inline]
pub fn only(wire: &[u8], typ: u32) -> Result<&[u8], DecodeError> {
    let mut reader = Reader::new(wire);
    let value = reader.expect(typ)?.value;
    if reader.is_empty() { Ok(value) } else { Err(DecodeError::TrailingBytes) }
}

/// The full size of the element that `prefix` begins, or `None` until its header is complete.
#[inline]
pub fn peek_len(prefix: &[u8]) -> Result<Option<usize>, DecodeError> {
    match header(prefix) {
        Ok((_, len, body)) => Ok(Some(len.saturating_add(prefix.len() - body.len()))),
        Err(DecodeError::Truncated) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Decodes a NonNegativeInteger, which is 1, 2, 4 or 8 bytes long.
#[inline]
pub fn integer(value: &[u8]) -> Option<u64> {
    matches!(value.len(), 1 | 2 | 4 | 8).then(|| big_endian(value))
}

/// Appends a TLV-TYPE and TLV-LENGTH.
#[inline]
pub fn put_header(out: &mut impl BufMut, typ: u32, len: usize) {
    put_var_number(out, typ.into());
    put_var_number(out, len as u64);
}

/// Appends a whole element.
#[inline]
pub fn put(out: &mut impl BufMut, typ: u32, value: &[u8]) {
    put_header(out, typ, value.len());
    out.put_slice(value);
}

/// Appends an element that holds a NonNegativeInteger in its shortest form.
#[inline]
pub fn put_integer(out: &mut impl BufMut, typ: u32, value: u64) {
    put(out, typ, &value.to_be_bytes()[8 - integer_len(value)..]);
}

/// Appends an element whose value `fill` writes.
pub fn put_nested(out: &mut impl BufMut, typ: u32, fill: impl FnOnce(&mut Vec<u8>)) {
    let mut value = Vec::new();
    fill(&mut value);
    put(out, typ, &value);
}

/// The size of an element with a value of `len` bytes.
#[inline]
pub const fn element_len(typ: u32, len: usize) -> usize {
    var_number_len(typ as u64) + var_number_len(len as u64) + len
}

/// The size of `value` as a NonNegativeInteger in its shortest form.
#[inline]
pub const fn integer_len(value: u64) -> usize {
    match value {
        0..=0xff => 1,
        0x100..=0xffff => 2,
        0x1_0000..=0xffff_ffff => 4,
        _ => 8,
    }
}

#[inline]
pub(crate) fn is_critical(typ: u32) -> bool {
    typ <= 31 || typ % 2 == 1
}

/// Nearly every header is two bytes, and that case is small enough to inline into each decoder.
#[inline(always)]
fn header(bytes: &[u8]) -> Result<(u32, usize, &[u8]), DecodeError> {
    match *bytes {
        [typ @ 1..253, len @ ..253, ref rest @ ..] => Ok((typ.into(), len.into(), rest)),
        _ => long_header(bytes),
    }
}

fn long_header(bytes: &[u8]) -> Result<(u32, usize, &[u8]), DecodeError> {
    let (typ, rest) = var_number(bytes)?;
    let typ = u32::try_from(typ).ok().filter(|&typ| typ != 0).ok_or(DecodeError::BadNumber)?;
    let (len, rest) = var_number(rest)?;
    Ok((typ, usize::try_from(len).map_err(|_| DecodeError::BadNumber)?, rest))
}

/// Only the shortest form is accepted, so that equal names have equal bytes.
#[inline]
fn var_number(bytes: &[u8]) -> Result<(u64, &[u8]), DecodeError> {
    let (&first, rest) = bytes.split_first().ok_or(DecodeError::Truncated)?;
    if first < 253 {
        return Ok((first.into(), rest));
    }
    let width = 2 << (first - 253);
    let (digits, rest) = rest.split_at_checked(width).ok_or(DecodeError::Truncated)?;
    let number = big_endian(digits);
    if var_number_len(number) == 1 + width {
        Ok((number, rest))
    } else {
        Err(DecodeError::BadNumber)
    }
}

#[inline]
fn big_endian(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
const fn var_number_len(number: u64) -> usize {
    match number {
        0..=252 => 1,
        253..=0xffff => 3,
        0x1_0000..=0xffff_ffff => 5,
        _ => 9,
    }
}

#[inline]
fn put_var_number(out: &mut impl BufMut, number: u64) {
    match var_number_len(number) - 1 {
        0 => out.put_u8(number as u8),
        width => {
            out.put_u8(252 + width.ilog2() as u8);
            out.put_slice(&number.to_be_bytes()[8 - width..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    #[test]
    fn lengths_round_trip_at_every_seam() {
        for (len, header) in [(0, 2), (252, 2), (253, 4), (65535, 4), (65536, 6)] {
            let mut wire = Vec::new();
            put(&mut wire, 21, &vec![7; len]);
            assert_eq!(wire.len(), header + len);
            assert_eq!(element_len(21, len), wire.len());
            assert_eq!(only(&wire, 21).unwrap().len(), len);
            assert_eq!(peek_len(&wire[..header]), Ok(Some(wire.len())));
            assert_eq!(peek_len(&wire[..header - 1]), Ok(None));
        }
    }

    #[test]
    fn padded_and_enormous_numbers_are_refused() {
        assert_eq!(only(&[21, 253, 0, 1, 9], 21), Err(DecodeError::BadNumber));
        assert_eq!(only(&[0, 0], 21), Err(DecodeError::BadNumber));
        assert!(only(&[21, 255, 255, 255, 255, 255, 255, 255, 255, 255], 21).is_err());
        assert_eq!(only(&[21, 0, 0], 21), Err(DecodeError::TrailingBytes));
    }

    #[test]
    fn records_skip_non_critical_elements_and_refuse_critical_ones() {
        let [a, b] = Reader::new(&[129, 1, 5, 200, 0, 131, 0]).fields([129, 131]).unwrap();
        assert_eq!((a.integer(), b.optional()), (Ok(5), Some(&[][..])));
        let error = |wire| Reader::new(wire).fields([129, 131]).unwrap_err();
        assert_eq!(error(&[201, 0]), DecodeError::Unexpected(201));
        assert_eq!(error(&[131, 0, 129, 0]), DecodeError::Unexpected(129));
        assert_eq!(error(&[129, 0, 129, 0]), DecodeError::Unexpected(129));
    }
}
