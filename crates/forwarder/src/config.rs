//! A forwarder's settings.

use ndnseal_packet::Name;
use ndnseal_security::Trust;

/// The anchors and the bounds of a [`Forwarder`](crate::Forwarder)'s tables. Sizes include bookkeeping.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Bytes in the content store, 64 MiB by default. Zero switches it off.
    pub cache_size: usize,
    /// Bytes of pending Interests. One face may take half of what the others leave free.
    ///
    /// The default of 32 MiB gives one face about 30,000 Interests, which fill 10 Gbit/s over
    /// 200 ms with 8 KiB segments.
    pub pit_size: usize,
    /// Bytes of routes and strategy choices. The default of 16 MiB holds about 60,000.
    pub fib_size: usize,
    /// The anchors for registrations by `/localhop`; none by default, and then none is accepted.
    ///
    /// A key may register names under its identity. This needs
    /// [`Forwarder::set_time`](crate::Forwarder::set_time).
    pub registration_trust: Trust,
    /// Whether a registration by `/localhop` may lack this forwarder's challenge, as those of other
    /// NDN software do. Whoever sees such a command can replay it here. False by default.
    pub allows_replayable_registrations: bool,
    /// The anchors of the verifying cache; none by default.
    ///
    /// Under their identities, a segment, manifest or cap page is cached and passed on only once
    /// it is verified, and no other packet is cached. This needs
    /// [`Forwarder::set_time`](crate::Forwarder::set_time).
    pub trust: Trust,
    /// The producer regions that this forwarder is in; none by default.
    ///
    /// An Interest whose ForwardingHint has a prefix of one loses the hint, and is routed by name.
    pub regions: Vec<Name>,
    /// True by default. If false, every ForwardingHint has reached its region here.
    pub follows_hints: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cache_size: 64 << 20,
            pit_size: 32 << 20,
            fib_size: 16 << 20,
            registration_trust: Trust::new([]),
            allows_replayable_registrations: false,
            trust: Trust::new([]),
            regions: Vec::new(),
            follows_hints: true,
        }
    }
}
