//! Whether the signer and the recipients of a publication may be used. Every way of signing asks here.

use std::sync::Mutex;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Signer, Trust};

use super::PublishOptions;
use crate::ContentError;
use crate::reader::locked;

/// Time enough to have a certificate renewed, and to sign again.
const ENDING_SOON: Duration = Duration::from_secs(14 * 86_400);

/// Refuses a revoked signer, an expiry past its certificates, and a recipient that is not trusted.
pub(super) fn check(signer: &Signer, options: &PublishOptions) -> Result<(), ContentError> {
    check_not_revoked(signer, options)?;
    let first = first_to_end(signer);
    if let Some(expires) = options.sign.expires
        && expires > first.not_after()
        && signer.certificate().check_validity(crate::now()).is_ok()
    {
        let (certificate, end) = (first.name().clone(), first.not_after());
        return Err(ContentError::ExpiryPastCertificate { expires, certificate, end });
    }
    options.sign.recipients.iter().try_for_each(|it| check_recipient(it, signer, options))
}

pub(super) fn check_not_revoked(
    signer: &Signer,
    options: &PublishOptions,
) -> Result<(), ContentError> {
    let trust = options.memory.recall(&options.trust)?;
    Ok(trust.check_not_revoked(signer.chain()).map_err(ndnseal_security::Error::from)?)
}

/// Tells the user if consumers will soon refuse what has just been signed.
pub(super) fn warn_if_ending(signer: &Signer, options: &PublishOptions) {
    /// One run may sign thousands of paths with one certificate.
    static LAST_WARNED: Mutex<Option<Name>> = Mutex::new(None);
    let first = first_to_end(signer);
    if options.sign.expires.is_none()
        && first.not_after() < crate::now().plus(ENDING_SOON)
        && locked(&LAST_WARNED).replace(first.name().clone()).as_ref() != Some(first.name())
    {
        tracing::warn!(
            "consumers will refuse this publication after {}, when the certificate {} ends; renew it and sign again",
            first.not_after(),
            first.name()
        );
    }
}

fn check_recipient(
    recipient: &Certificate,
    signer: &Signer,
    options: &PublishOptions,
) -> Result<(), ContentError> {
    let (issuers, own) = (&options.recipient_issuers, signer.chain());
    let known = [std::slice::from_ref(recipient), issuers, own].concat();
    let anchors = own.last().into_iter().chain(options.trust.anchors()).cloned();
    let trust =
        options.memory.recall(&Trust::new(anchors).with_all_lists(options.trust.lists()))?;
    // The issuers count even above an anchor, in case that is the recipient's own certificate.
    let given = &known[..=issuers.len()];
    trust.check_not_revoked(given).map_err(ndnseal_security::Error::from)?;
    match trust.verify_certificate(recipient, &known, crate::now()) {
        Ok(_) => Ok(()),
        Err(source @ ndnseal_security::Error::Statement(_)) => Err(source.into()),
        // An expired certificate has an error of its own, which `--trust` would not mend.
        Err(source) if recipient.check_validity(crate::now()).is_err() => Err(source.into()),
        Err(source) => {
            Err(ContentError::UntrustedRecipient { key: recipient.key_name().clone(), source })
        }
    }
}

/// The certificate that limits how long consumers accept what `signer` signs. An issuer's
/// self-signed one does not count, because consumers hold their own copy, which may be renewed.
fn first_to_end(signer: &Signer) -> &Certificate {
    let issuers = signer.chain()[1..].iter().filter(|issuer| !issuer.is_self_signed());
    issuers.fold(signer.certificate(), |a, b| if b.not_after() < a.not_after() { b } else { a })
}
