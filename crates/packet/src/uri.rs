//! The URI form of names. Output is plain ASCII, so a name from the network is safe to print.

use alloc::vec::Vec;
use core::fmt::{self, Write};
use core::str::FromStr;

use crate::{Component, Name, UriError, tlv, types};

const NUMBERS: [(&str, u32); 5] = [
    ("seg", types::SEGMENT),
    ("off", types::BYTE_OFFSET),
    ("v", types::VERSION),
    ("t", types::TIMESTAMP),
    ("seq", types::SEQUENCE_NUM),
];
const DIGESTS: [(&str, u32); 2] =
    [("sha256digest", types::IMPLICIT_DIGEST), ("params-sha256", types::PARAMETERS_DIGEST)];

impl FromStr for Name {
    type Err = UriError;

    /// Accepts an `ndn:` scheme, stray slashes, and unescaped spaces or other scripts.
    fn from_str(uri: &str) -> Result<Self, UriError> {
        let mut value = Vec::new();
        for text in path(uri).split('/').filter(|text| !text.is_empty()) {
            put_component(&mut value, text)
                .map_err(|problem| UriError { component: text.into(), problem })?;
        }
        Ok(Name::from_value(value.into()).expect("put_component writes valid components"))
    }
}

/// Drops what a paste leaves around a name, then the scheme and its authority.
fn path(uri: &str) -> &str {
    let uri = uri.trim_start_matches('\u{feff}').trim();
    match uri.split_at_checked(4) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("ndn:") => {
            match rest.strip_prefix("//") {
                Some(authority) => authority.split_once('/').map_or("", |(_, path)| path),
                None => rest,
            }
        }
        _ => uri,
    }
}

fn put_component(out: &mut Vec<u8>, text: &str) -> Result<(), &'static str> {
    let (label, rest) = text.split_once('=').unwrap_or(("", text));
    let known = |table: &[(&str, u32)]| table.iter().find(|row| row.0 == label).map(|row| row.1);
    if let Some(typ) = known(&NUMBERS) {
        let number = decimal(rest).ok_or("needs a whole number after '='")?;
        tlv::put_integer(out, typ, number);
        return Ok(());
    }
    let (typ, value) = if let Some(typ) = known(&DIGESTS) {
        let bytes = rest.as_bytes().chunks(2).map(hex_byte).collect::<Option<_>>();
        (typ, bytes.ok_or("needs 64 hexadecimal digits after '='")?)
    } else if let Some(typ) = decimal(label) {
        (u32::try_from(typ).unwrap_or(0), unescape(rest)?)
    } else {
        (types::GENERIC, unescape(text)?)
    };
    Component::new(typ, &value)
        .map_err(|_| "has a type outside 1 to 65535, or a digest that is not 32 bytes")?;
    tlv::put(out, typ, &value);
    Ok(())
}

fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn hex_byte(pair: &[u8]) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let &[high, low] = pair else { return None };
    Some((digit(high)? << 4 | digit(low)?) as u8)
}

fn unescape(text: &str) -> Result<Vec<u8>, &'static str> {
    if !text.is_empty() && text.bytes().all(|byte| byte == b'.') {
        let periods =
            text.strip_prefix("...").ok_or("is a relative path, which names do not have")?;
        return Ok(periods.into());
    }
    let mut parts = text.as_bytes().split(|&byte| byte == b'%');
    let mut value = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let escaped = part.get(..2).and_then(hex_byte);
        value.push(escaped.ok_or("has a '%' without two hexadecimal digits; write it as %25")?);
        value.extend_from_slice(&part[2..]);
    }
    Ok(value)
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_char('/');
        }
        self.components().try_for_each(|component| write!(f, "/{component}"))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Component<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, typ) in NUMBERS {
            if let Some(number) = self.number(typ) {
                return write!(f, "{label}={number}");
            }
        }
        if let Some((label, _)) = DIGESTS.iter().find(|row| row.1 == self.typ()) {
            write!(f, "{label}=")?;
            return self.value().iter().try_for_each(|byte| write!(f, "{byte:02x}"));
        }
        if self.typ() != types::GENERIC {
            write!(f, "{}=", self.typ())?;
        }
        if self.value().iter().all(|&byte| byte == b'.') {
            f.write_str("...")?;
        }
        self.value().iter().try_for_each(|&byte| {
            if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
                f.write_char(byte.into())
            } else {
                write!(f, "%{byte:02X}")
            }
        })
    }
}
