//! A member of a State Vector Sync group, on an application's face.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ndnseal_packet::{Bytes, Data, Interest, MAX_PACKET_LEN, Name};
use ndnseal_proto::sync::{Member, StateVector, SyncState, Update};
use ndnseal_security::Signer;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::{App, Error, Registration};

const PROTOCOL_VERSION: u64 = 3;
const INTEREST_LIFETIME: Duration = Duration::from_secs(1);
/// What the Nonce, a longer signature and longer length fields may add to an empty vector's Interest.
const SLACK: usize = 32;

/// A member of a group in which each member announces numbered things, and learns of the others'.
///
/// It speaks State Vector Sync v3. Every forwarder between the members needs the multicast strategy
/// for the group's prefix. Dropping it leaves the group. `examples/snapshots.rs` shows its use.
#[derive(Debug)]
pub struct SyncGroup {
    own: Member,
    shared: Arc<GroupState>,
    sender: JoinHandle<()>,
    _registrations: Vec<Registration>,
}

#[derive(Debug)]
struct GroupState {
    app: App,
    /// The group's prefix and the protocol's version.
    prefix: Name,
    /// The name of the Data that carries this member's vectors.
    data_name: Name,
    /// `None` in a group that neither signs nor verifies its vectors.
    signer: Option<Signer>,
    state: Mutex<SyncState>,
    deadline_changed: Notify,
    has_update: Notify,
}

impl SyncGroup {
    /// Joins `group` under the identity of `signer`, which signs this member's vectors.
    ///
    /// A vector counts only if a key that `app` trusts has signed it, for this group. The
    /// certificates of `signer` are served to the other members.
    pub async fn join(app: &App, group: &Name, signer: &Signer) -> Result<Self, Error> {
        let certificates = app.serve_certificates(signer).await?;
        let name = signer.certificate().identity();
        Self::start(app, group, name, Some(signer.clone()), vec![certificates]).await
    }

    /// Joins `group` as `name`, with no key, and believes every vector.
    ///
    /// Anyone who can reach the group can then announce things that do not exist, or fill it.
    pub async fn join_unsigned(app: &App, group: &Name, name: &Name) -> Result<Self, Error> {
        Self::start(app, group, name, None, Vec::new()).await
    }

    /// This member.
    pub fn member(&self) -> &Member {
        &self.own
    }

    /// Tells the group of one more thing, and gives its number. The first is 1.
    pub fn announce(&self) -> u64 {
        let number = self.shared.state().announce(now());
        self.shared.deadline_changed.notify_one();
        number
    }

    /// Waits for announcements of others that no earlier call has given. Cancel-safe.
    pub async fn next_update(&self) -> Update {
        loop {
            let notified = self.shared.has_update.notified();
            if let Some(update) = self.shared.state().poll_update() {
                return update;
            }
            notified.await;
        }
    }

    /// The highest number of each member, as far as this one knows.
    pub fn vector(&self) -> StateVector {
        self.shared.state().vector().clone()
    }

    async fn start(
        app: &App,
        group: &Name,
        name: &Name,
        signer: Option<Signer>,
        mut registrations: Vec<Registration>,
    ) -> Result<Self, Error> {
        let own = Member { name: name.clone(), bootstrap_time: crate::now().unix() };
        let prefix = group.with_version(PROTOCOL_VERSION);
        // A key may sign only names under its identity.
        let data_name = prefix.components().fold(name.clone(), |name, part| name.with(part));
        let empty = sync_interest(&prefix, &data_name, signer.as_ref(), &StateVector::default())?;
        let len = empty.wire().len() + SLACK;
        let too_large = || ndnseal_net::Error::TooLarge { name: prefix.clone(), len };
        let room = MAX_PACKET_LEN.checked_sub(len).ok_or_else(too_large)?;
        let shared = Arc::new(GroupState {
            app: app.clone(),
            prefix: prefix.clone(),
            data_name,
            signer,
            state: Mutex::new(SyncState::new(now(), own.clone(), room, fastrand::u64(..))),
            deadline_changed: Notify::new(),
            has_update: Notify::new(),
        });
        let receiver = shared.clone();
        let receive = move |interest| {
            let shared = receiver.clone();
            async move {
                if let Err(error) = shared.receive(interest).await {
                    tracing::debug!(%error, "a state vector is ignored");
                }
                None
            }
        };
        registrations.push(app.serve(&prefix, receive).await?);
        let sender = tokio::spawn(shared.clone().send_when_due());
        Ok(Self { own, shared, sender, _registrations: registrations })
    }
}

impl Drop for SyncGroup {
    fn drop(&mut self) {
        self.sender.abort();
    }
}

impl GroupState {
    async fn send_when_due(self: Arc<Self>) {
        loop {
            let due = self.state().poll_transmit(now()).cloned();
            if let Some(vector) = due
                && let Err(error) = self.send(&vector)
            {
                tracing::warn!("the group {} does not hear from us: {error}", self.prefix);
            }
            let deadline = self.state().poll_timeout();
            let _ = timeout_at(deadline.into(), self.deadline_changed.notified()).await;
        }
    }

    fn send(&self, vector: &StateVector) -> Result<(), Error> {
        self.app.send(&sync_interest(&self.prefix, &self.data_name, self.signer.as_ref(), vector)?)
    }

    async fn receive(&self, interest: Interest) -> Result<(), Error> {
        let malformed = |error| ndnseal_security::Error::Malformed("state vector", error);
        let parameters = interest.parameters().map_err(malformed)?.unwrap_or_default();
        let packet = Data::decode(Bytes::copy_from_slice(parameters)).map_err(malformed)?;
        let vector = StateVector::decode(packet.content()).map_err(malformed)?;
        if self.signer.is_some() {
            if !self.is_for_group(packet.name()) {
                return Err(ndnseal_security::Error::Forged(packet.name().clone()).into());
            }
            self.app.verify(packet).await?;
        }
        self.state().handle_vector(now(), crate::now(), &vector);
        self.deadline_changed.notify_one();
        self.has_update.notify_waiters();
        Ok(())
    }

    /// Programs name a vector's Data in different ways, but each has the group's components in it,
    /// in order. That keeps a signed vector from being replayed into an unrelated group.
    fn is_for_group(&self, data_name: &Name) -> bool {
        let mut rest = data_name.components();
        let mut group = self.prefix.components().take(self.prefix.len() - 1);
        group.all(|wanted| rest.any(|part| part == wanted))
    }

    fn state(&self) -> MutexGuard<'_, SyncState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn sync_interest(
    prefix: &Name,
    data_name: &Name,
    signer: Option<&Signer>,
    vector: &StateVector,
) -> Result<Interest, Error> {
    let content = vector.encode();
    let unsigned = Data::builder(data_name.clone()).content(&content);
    let packet = match signer {
        Some(signer) => signer.sign_data(unsigned, crate::now())?,
        None => unsigned.digest(),
    };
    let interest = Interest::builder(prefix.clone()).lifetime(INTEREST_LIFETIME);
    Ok(interest.build_with_parameters(packet.wire()))
}

fn now() -> std::time::Instant {
    Instant::now().into_std()
}
