use super::poly::{Eta, Width};

/// The largest k.
pub(super) const MAX_K: usize = 4;

/// The sizes of FIPS 203, table 2. With BLAKE3 no set claims more than 128-bit security.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParameterSet {
    /// ML-KEM-B-512.
    MlKem512,
    /// ML-KEM-B-768.
    MlKem768,
    /// ML-KEM-B-1024.
    MlKem1024,
}

impl ParameterSet {
    /// The length of an encoded encapsulation key in bytes.
    pub const fn public_key_len(self) -> usize {
        self.params().vector_len() + 32
    }

    /// The length of a ciphertext in bytes.
    pub const fn ciphertext_len(self) -> usize {
        let p = self.params();
        p.k * p.du.len() + p.dv.len()
    }

    pub(super) const fn params(self) -> Params {
        match self {
            Self::MlKem512 => Params { k: 2, eta1: Eta::Three, du: Width::D10, dv: Width::D4 },
            Self::MlKem768 => Params { k: 3, eta1: Eta::Two, du: Width::D10, dv: Width::D4 },
            Self::MlKem1024 => Params { k: 4, eta1: Eta::Two, du: Width::D11, dv: Width::D5 },
        }
    }
}

/// η2 is 2 in every set.
#[derive(Clone, Copy)]
pub(super) struct Params {
    pub(super) k: usize,
    pub(super) eta1: Eta,
    pub(super) du: Width,
    pub(super) dv: Width,
}

impl Params {
    /// The bytes of k uncompressed polynomials.
    pub(super) const fn vector_len(&self) -> usize {
        self.k * Width::D12.len()
    }
}
