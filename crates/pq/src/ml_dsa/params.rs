//! The parameters of FIPS 204, table 1.

use super::poly::{Packing, Q};

/// One of the three sizes of FIPS 204.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ParameterSet {
    /// A 4 × 4 matrix: keys of 1,312 bytes and signatures of 2,420.
    MlDsa44,
    /// A 6 × 5 matrix: keys of 1,952 bytes and signatures of 3,309.
    MlDsa65,
    /// An 8 × 7 matrix: keys of 2,592 bytes and signatures of 4,627.
    MlDsa87,
}

impl ParameterSet {
    /// The length of an encoded public key, in bytes.
    pub const fn public_key_len(self) -> usize {
        32 + self.params().k * Packing::T1.len()
    }

    /// The length of a signature, in bytes.
    pub const fn signature_len(self) -> usize {
        let p = self.params();
        p.c_tilde_len + p.l * p.z.len() + p.omega + p.k
    }

    pub(super) const fn expanded_key_len(self) -> usize {
        let p = self.params();
        128 + (p.l + p.k) * p.eta.packing().len() + p.k * Packing::T0.len()
    }

    pub(super) const fn params(self) -> &'static Params {
        match self {
            Self::MlDsa44 => &Params {
                k: 4,
                l: 4,
                eta: Eta::Two,
                tau: 39,
                z: Packing::Z17,
                gamma2: Gamma2::Q88,
                omega: 80,
                c_tilde_len: 32,
            },
            Self::MlDsa65 => &Params {
                k: 6,
                l: 5,
                eta: Eta::Four,
                tau: 49,
                z: Packing::Z19,
                gamma2: Gamma2::Q32,
                omega: 55,
                c_tilde_len: 48,
            },
            Self::MlDsa87 => &Params {
                k: 8,
                l: 7,
                eta: Eta::Two,
                tau: 60,
                z: Packing::Z19,
                gamma2: Gamma2::Q32,
                omega: 75,
                c_tilde_len: 64,
            },
        }
    }
}

/// The most rows that any set has.
pub(super) const MAX_K: usize = 8;
/// The longest w1Encode(w1): set 87's.
pub(super) const MAX_W1_LEN: usize = MAX_K * Packing::W4.len();

pub(super) struct Params {
    pub(super) k: usize,
    pub(super) l: usize,
    pub(super) eta: Eta,
    pub(super) tau: usize,
    /// The encoding of y and z, which also fixes γ1.
    pub(super) z: Packing,
    pub(super) gamma2: Gamma2,
    pub(super) omega: usize,
    /// λ/4.
    pub(super) c_tilde_len: usize,
}

impl Params {
    /// β = τ·η.
    fn beta(&self) -> i32 {
        self.tau as i32 * self.eta as i32
    }

    /// γ1 − β, which ‖z‖∞ must stay below.
    pub(super) fn z_bound(&self) -> i32 {
        (1 << (self.z.bits() - 1)) - self.beta()
    }

    /// γ2 − β, which ‖r0‖∞ must stay below.
    pub(super) fn r0_bound(&self) -> i32 {
        self.gamma2.value() - self.beta()
    }
}

/// η, the bound on the coefficients of s1 and s2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Eta {
    Two = 2,
    Four = 4,
}

impl Eta {
    pub(super) const fn packing(self) -> Packing {
        match self {
            Self::Two => Packing::Eta2,
            Self::Four => Packing::Eta4,
        }
    }
}

/// γ2, the range of the low bits, named for its fraction of q − 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gamma2 {
    Q88,
    Q32,
}

impl Gamma2 {
    pub(super) const fn value(self) -> i32 {
        match self {
            Self::Q88 => (Q - 1) / 88,
            Self::Q32 => (Q - 1) / 32,
        }
    }

    /// (q − 1)/2γ2: the number of values that the high bits take.
    pub(super) const fn steps(self) -> i32 {
        match self {
            Self::Q88 => 44,
            Self::Q32 => 16,
        }
    }

    /// 2²⁴ · 128/2γ2, to divide by 2γ2 without a division instruction.
    pub(super) const fn reciprocal(self) -> i32 {
        match self {
            Self::Q88 => 11275,
            Self::Q32 => 4100,
        }
    }

    pub(super) const fn packing(self) -> Packing {
        match self {
            Self::Q88 => Packing::W6,
            Self::Q32 => Packing::W4,
        }
    }
}
