//! Polynomials of the ring, and the forms that their bytes take.

pub(super) const N: usize = 256;
pub(super) const Q: i16 = 3329;

/// Each kernel says which representatives modulo q it takes and gives.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Debug, PartialEq))]
#[repr(align(32))]
pub(super) struct Poly(pub(super) [i16; N]);

impl Default for Poly {
    fn default() -> Self {
        Self([0; N])
    }
}

/// The bits d that a coefficient is encoded in. All but 12 are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    D1 = 1,
    D4 = 4,
    D5 = 5,
    D10 = 10,
    D11 = 11,
    D12 = 12,
}

impl Width {
    /// The bytes of one polynomial.
    pub(super) const fn len(self) -> usize {
        N / 8 * self as usize
    }
}

/// The bound on a noise coefficient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Eta {
    Two = 2,
    Three = 3,
}

impl Eta {
    /// The bytes that make one polynomial.
    pub(super) const fn len(self) -> usize {
        N / 4 * self as usize
    }
}
