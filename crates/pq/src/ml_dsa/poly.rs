//! Polynomials modulo X²⁵⁶ + 1 and q, and their byte encodings.

pub(super) const N: usize = 256;
pub(super) const Q: i32 = 8_380_417;
/// The number of bits dropped from t.
pub(super) const D: i32 = 13;

/// Coefficients as signed representatives. Each kernel states the range it takes and gives.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Debug, PartialEq))]
#[repr(align(64))]
pub(super) struct Poly(pub(super) [i32; N]);

impl Default for Poly {
    fn default() -> Self {
        Self([0; N])
    }
}

/// The uses of SimpleBitPack and BitPack (FIPS 204, algorithms 16 to 19).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    W4,
    W6,
    T1,
    T0,
    Eta2,
    Eta4,
    Z17,
    Z19,
}

impl Packing {
    pub(super) const fn bits(self) -> usize {
        match self {
            Self::Eta2 => 3,
            Self::W4 | Self::Eta4 => 4,
            Self::W6 => 6,
            Self::T1 => 10,
            Self::T0 => 13,
            Self::Z17 => 18,
            Self::Z19 => 20,
        }
    }

    /// The bytes that one polynomial takes.
    pub(super) const fn len(self) -> usize {
        self.bits() * N / 8
    }

    /// BitPack stores `top − c` for a coefficient c. SimpleBitPack, which has no top, stores c.
    pub(super) const fn top(self) -> Option<i32> {
        match self {
            Self::W4 | Self::W6 | Self::T1 => None,
            Self::T0 => Some(1 << (D - 1)),
            Self::Eta2 => Some(2),
            Self::Eta4 => Some(4),
            Self::Z17 => Some(1 << 17),
            Self::Z19 => Some(1 << 19),
        }
    }
}
