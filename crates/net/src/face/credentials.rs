//! How a face signs its commands, and shows the certificates of its key.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use ndnseal_forwarder::management::{
    Challenge, expose_command, register_command, remote_register_command,
    remote_unregister_command, unexpose_command, unregister_command,
};
use ndnseal_packet::{Data, Interest, Name, SignatureInfo, types};
use ndnseal_security::{Error, Signer};
use sha2::{Digest, Sha256};

/// How long a remote forwarder is asked to keep a route, and so the longest that one outlives us.
const LEASE: Duration = Duration::from_secs(60);

/// Leaves time for many tries, and keeps a UDP face from seeming idle to its forwarder.
const RENEW_AFTER: Duration = Duration::from_secs(20);

/// What the forwarder is asked to do with a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Adds a route to this face.
    Register,
    /// Removes that route.
    Unregister,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Credentials {
    /// Commands go by `/localhost`. NFD's default configuration takes a digest for those.
    #[default]
    Digest,
    /// Commands go by `/localhop`.
    Key(Arc<Signer>),
}

/// What a face's commands say besides their verb and prefix.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CommandOptions {
    /// Whether a local forwarder is to hand the prefixes on to its routing daemon.
    pub(crate) exposes: bool,
    /// What a remote forwarder last asked to have signed.
    pub(crate) challenge: Challenge,
}

/// How a forwarder is waited for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CommandTimeouts {
    pub(crate) answer_within: Duration,
    /// The 403s after which a refusal counts as meant.
    pub(crate) max_refusals: u32,
    /// The pause between tries after that.
    pub(crate) pause_when_refused: Duration,
    pub(crate) renew_after: Option<Duration>,
}

impl Credentials {
    pub(crate) fn timeouts(&self) -> CommandTimeouts {
        match self {
            // A local forwarder answers in milliseconds. Its 403 is usually NFD's replay check,
            // which all digest signers share, so it is worth many quick tries.
            Self::Digest => CommandTimeouts {
                answer_within: Duration::from_secs(1),
                max_refusals: 20,
                pause_when_refused: Duration::from_secs(1),
                renew_after: None,
            },
            // A remote one takes a round trip for each certificate. Commands may also overtake
            // each other, which its replay check refuses.
            Self::Key(_) => CommandTimeouts {
                answer_within: Duration::from_secs(2),
                max_refusals: 4,
                pause_when_refused: Duration::from_secs(10),
                renew_after: Some(RENEW_AFTER),
            },
        }
    }

    pub(crate) fn command(
        &self,
        verb: Verb,
        prefix: &Name,
        options: CommandOptions,
    ) -> Result<Interest, Error> {
        // `/` would draw all of a network's stray Interests here, and `/32=catalog` all its listings.
        let is_own = prefix.components().next().is_some_and(|first| first.typ() != types::KEYWORD);
        let is_exposed = options.exposes && is_own;
        let name = match (self, verb) {
            (Self::Digest, Verb::Register) if is_exposed => expose_command(prefix),
            (Self::Digest, Verb::Unregister) if is_exposed => unexpose_command(prefix),
            (Self::Digest, Verb::Register) => register_command(prefix),
            (Self::Digest, Verb::Unregister) => unregister_command(prefix),
            (Self::Key(_), Verb::Register) => remote_register_command(prefix, LEASE),
            (Self::Key(_), Verb::Unregister) => remote_unregister_command(prefix),
        };
        let interest = Interest::builder(name).must_be_fresh().nonce(fastrand::u32(..));
        let parameters = match self {
            Self::Digest => Vec::new(),
            Self::Key(_) => options.challenge.encode(),
        };
        let sign = |signed: &[u8]| match self {
            Self::Digest => Ok(Sha256::digest(signed).to_vec()),
            Self::Key(signer) => signer.key().sign(signed),
        };
        interest.lifetime(self.timeouts().answer_within).sign(&parameters, &self.info(), sign)
    }

    /// The certificate of our chain that `interest` asks for, or a piece of it.
    pub(crate) fn certificate_for(&self, interest: &Interest) -> Option<Data> {
        let Self::Key(signer) = self else { return None };
        let certificate =
            signer.chain().iter().find(|it| interest.name().starts_with(it.key_name()))?;
        let find = |name: &Name| {
            let is_meant = certificate.name().starts_with(name);
            Ok::<_, Infallible>(is_meant.then(|| certificate.packet().clone()))
        };
        let Ok(answer) = ndnseal_security::answer(interest, find);
        answer
    }

    /// Forwarders want a nonce, and a time that rises.
    fn info(&self) -> SignatureInfo {
        static LAST_TIME: AtomicU64 = AtomicU64::new(0);
        let clock = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        LAST_TIME.fetch_max(clock, Ordering::Relaxed);

        let mut info = match self {
            Self::Digest => SignatureInfo::new(SignatureInfo::DIGEST_SHA256, None),
            Self::Key(signer) => {
                let signature_type = signer.key().algorithm().signature_type();
                let key_name = signer.certificate().key_name().clone();
                SignatureInfo::new(signature_type.expect("a signer's key signs"), Some(key_name))
            }
        };
        info.time = Some(LAST_TIME.fetch_add(1, Ordering::Relaxed));
        info.nonce = Some(fastrand::u64(..).to_be_bytes().to_vec().into());
        info
    }
}
