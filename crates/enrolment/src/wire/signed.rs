//! Signing the Interests of a request.

use ndnseal_packet::{Interest, Name, SignatureInfo};
use ndnseal_security::{Error, PrivateKey};

/// Signs with a SignatureNonce and a SignatureTime, both of which NDNts demands.
pub(crate) fn sign(
    name: Name,
    parameters: &[u8],
    key: &PrivateKey,
    info: &SignatureInfo,
    time_ms: u64,
) -> Result<Interest, Error> {
    let mut info = info.clone();
    info.nonce = Some(crate::random::<8>()?.to_vec().into());
    info.time = Some(time_ms);
    let mut outcome = Ok(());
    let interest = Interest::builder(name).must_be_fresh().sign(parameters, &info, |signed| {
        key.sign(signed).unwrap_or_else(|error| {
            outcome = Err(error);
            Vec::new()
        })
    });
    outcome.map(|()| interest)
}
