//! The one place that looks at the CPU.

use core::fmt;

/// A set of kernels that this CPU can run. All back ends give the same bytes.
///
/// It displays as `avx2`, `neon` or `portable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Portable,
}

/// The fastest back end that this CPU can run, which every key uses.
pub fn backend() -> Backend {
    Backend(Kind::Portable)
}

/// Every back end that this CPU can run, fastest first. The last is the portable one.
pub fn backends() -> impl Iterator<Item = Backend> {
    core::iter::once(backend())
}

impl Backend {
    pub(crate) fn kind(self) -> Kind {
        self.0
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self.0 {
            Kind::Portable => "portable",
        })
    }
}
