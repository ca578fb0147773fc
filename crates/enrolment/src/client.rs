//! The requester on a face.

use std::time::{Duration, SystemTime};

use ndnseal_net::Face;
use ndnseal_packet::{Data, Interest};
use ndnseal_security::{Certificate, Trust};
use ndnseal_transfer::Memory;
use tokio::time::{Instant, sleep, timeout};

use crate::{Discovery, Error, Pin, PinPrompt, Profile, Request, Requester, Step};

/// Enough for an authority that was started a moment ago, and still prompt when there is none.
const NACK_PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(200);

/// Fetches and verifies the profile of the authority whose certificate comes first in `chain`.
///
/// It refuses an authority that the [user's memory](Memory::of_user) shows to be revoked, and
/// gives up when one Interest has gone unanswered for `patience`. The [crate] has an example.
pub async fn fetch_profile(
    face: &mut Face,
    chain: &[Certificate],
    patience: Duration,
) -> Result<Profile, Error> {
    check_not_revoked(chain)?;
    let mut discovery = Discovery::new(chain, SystemTime::now().into())?;
    loop {
        let answer = ask(face, &discovery.interest(), patience).await?;
        if let Some(profile) = discovery.handle(&answer)? {
            return Ok(profile);
        }
    }
}

/// Gets a certificate, and gives it with the authority's and its issuers.
///
/// `ask_pin` is called each time a PIN is needed. The [crate] has an example.
pub async fn request<E: From<Error>>(
    face: &mut Face,
    profile: &Profile,
    request: Request,
    patience: Duration,
    mut ask_pin: impl AsyncFnMut(PinPrompt) -> Result<Pin, E>,
) -> Result<Vec<Certificate>, E> {
    let (mut requester, mut step) = Requester::start(profile, request, SystemTime::now())?;
    loop {
        step = match step {
            Step::Send(interest) => {
                let answer = ask(face, &interest, patience).await?;
                requester.handle(&answer, SystemTime::now())?
            }
            Step::NeedPin(prompt) => {
                let pin = ask_pin(prompt).await?;
                requester.give_pin(&pin, SystemTime::now())?
            }
            Step::Done(chain) => {
                check_not_revoked(&chain)?;
                return Ok(chain);
            }
        };
    }
}

/// The user may know of a revocation that the authority does not.
fn check_not_revoked(chain: &[Certificate]) -> Result<(), Error> {
    let known = Memory::of_user().recall(&Trust::new([]))?;
    Ok(known.check_not_revoked(chain).map_err(ndnseal_security::Error::from)?)
}

async fn ask(face: &mut Face, interest: &Interest, patience: Duration) -> Result<Data, Error> {
    use ndnseal_net::Error::{Nacked, NotConnected, TimedOut};

    let started = Instant::now();
    let attempts = async {
        loop {
            match face.express(interest.clone()).await {
                Err(TimedOut { .. }) => {}
                Err(Nacked { .. } | NotConnected { .. }) if started.elapsed() < NACK_PATIENCE => {
                    sleep(PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    };
    let timed_out = |_| TimedOut { name: interest.name().clone(), lifetime: patience };
    Ok(timeout(patience, attempts).await.map_err(timed_out)??)
}
