//! The challenges, and the values that people see while one runs.

use std::fmt;

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

// Values of ChallengeStatus.
pub(crate) const NEED_CODE: &str = "need-code";
pub(crate) const WRONG_CODE: &str = "wrong-code";
pub(crate) const NEED_PROOF: &str = "need-proof";

// Values of ParameterKey.
pub(crate) const CODE: &str = "code";
pub(crate) const ISSUED_CERT: &str = "issued-cert";
pub(crate) const NONCE: &str = "nonce";
pub(crate) const PROOF: &str = "proof";

/// What a proof of possession signs. It is too short to be a certificate or a manifest.
pub(crate) type Nonce = [u8; 16];

/// How a requester shows its right to an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Challenge {
    /// By a PIN that the operator hands over. It is good for one request, and so for one key.
    Pin,
    /// By the key of a valid certificate that this authority issued for the same identity.
    Possession,
}

impl Challenge {
    /// Every challenge.
    pub const ALL: &[Self] = &[Self::Pin, Self::Possession];

    /// The name on the wire and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pin => "pin",
            Self::Possession => "possession",
        }
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|challenge| challenge.name().as_bytes() == name)
    }
}

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What the authority calls a request. Both ends show it, so that a PIN goes to the right person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(crate) [u8; 8]);

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// The code of a PIN challenge. `Debug` hides it, and it is wiped on drop.
///
/// ```
/// assert_eq!(ndnseal_enrolment::Pin::new("123 456\r\n").reveal(), "123456");
/// ```
#[derive(Clone)]
pub struct Pin(Zeroizing<String>);

impl Pin {
    /// Reads a PIN as people type it: spaces, hyphens and a byte order mark do not count.
    pub fn new(text: &str) -> Self {
        let mut pin = Zeroizing::new(String::with_capacity(text.len()));
        pin.extend(text.chars().filter(|&it| !it.is_whitespace() && !"-\u{feff}".contains(it)));
        Self(pin)
    }

    /// The digits.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub(crate) fn generate(digits: usize) -> Result<Self, ndnseal_security::Error> {
        let mut pin = Zeroizing::new(String::with_capacity(digits));
        for _ in 0..digits {
            // Scaling needs no division, and its bias is below 2^-28.
            let digit = (u64::from(u32::from_le_bytes(crate::random()?)) * 10) >> 32;
            pin.push(char::from(b'0' + digit as u8));
        }
        Ok(Self(pin))
    }

    pub(crate) fn is(&self, guess: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(guess).into()
    }
}

impl fmt::Debug for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pin").finish_non_exhaustive()
    }
}
