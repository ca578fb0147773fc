//! Checks that a stream found on disk was signed by the key that is to continue it, or by a peer.
//!
//! Each checkpoint holds the digest of the one before, and reading the seal checks those. So the
//! signature on a checkpoint vouches for all before it, and one signature a key is enough.

use ndnseal_security::{Certificate, Error, Manifest, Timestamp, Trust};

/// The checkpoints that were signed in a row under one chain of certificates.
#[derive(Clone)]
pub(super) struct SignerPeriod {
    pub(super) chain: Vec<Certificate>,
    pub(super) last: Manifest,
}

/// Checks that each period was signed by its own key, and that the last one leads to a key in
/// `ours`, to the issuer of the last of those, or to one of `anchors`.
pub(super) fn check(
    periods: &[SignerPeriod],
    ours: &[Certificate],
    anchors: &[Certificate],
) -> Result<(), Error> {
    let Some((latest, earlier)) = periods.split_last() else { return Ok(()) };
    for period in earlier {
        let missing = || Error::MissingCertificate(period.last.key_locator().clone());
        let signer = period.chain.first().ok_or_else(missing)?;
        signer.public_key().verify_packet(period.last.packet())?;
    }

    // A key that has been renewed since is known by its old certificate, with its old dates.
    let known = latest.chain.iter().filter(|old| {
        ours.iter().chain(anchors).any(|new| is_same_key(old, new))
            || ours.last().is_some_and(|top| has_issued(old, top))
    });
    let trust = Trust::new(known.chain(ours).chain(anchors).cloned()).deferring_lists();

    // A checkpoint has no date, so any time at which its whole chain was valid will do.
    let times = latest.chain.iter().chain(ours).chain(anchors).map(Certificate::not_before);
    let verify = |at: Timestamp| trust.verify(&latest.last, &latest.chain, &[], at).map(drop);
    times.map(verify).reduce(Result::or).expect("a signer has a certificate")
}

fn is_same_key(one: &Certificate, other: &Certificate) -> bool {
    one.key_name() == other.key_name() && one.public_key() == other.public_key()
}

fn has_issued(issuer: &Certificate, subject: &Certificate) -> bool {
    subject.issuer().is_some_and(|locator| locator.starts_with(issuer.key_name()))
        && issuer.public_key().verify_packet(subject.packet()).is_ok()
}
