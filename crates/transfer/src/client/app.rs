//! A handle on one face, for applications that send their own Interests and answer others'.

use std::convert::Infallible;
use std::sync::Arc;

use ndnseal_net::{Face, FaceUri};
use ndnseal_packet::{Data, Frame, Interest, Name};
use ndnseal_proto::catalog::Ask;
use ndnseal_proto::consumer::NdnSource;
use ndnseal_proto::fetch::Fanout;
use ndnseal_security::{Signer, Trust, VerifiedData};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use super::handlers::Handler;
use super::runtime::{AppCommand, ClientFace};
use super::{Client, ConsumerOptions};
use crate::Error;

/// Calls of one handler that run at once, and as many Interests again that wait for their turn.
const MAX_CALLS: usize = 256;

/// An application's connection to a forwarder. Clones share the face, and any number of tasks may
/// use them at once.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use ndnseal_transfer::*;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let node = Node::spawn(NodeConfig::default());
/// # let (key, day) = (PrivateKey::generate(Algorithm::Ed25519)?, Duration::from_secs(86_400));
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, SystemTime::now().into(), day)?;
/// # let trust = Trust::new([signer.certificate().clone()]);
/// # let mut options = ConsumerOptions::default();
/// # options.memory = Memory::temporary();
/// let sensor = App::new(node.face(), trust.clone(), options.clone())?;
/// let answer = move |interest: Interest| {
///     let reading = Data::builder(interest.name().clone()).content(b"21.5");
///     std::future::ready(signer.sign_data(reading, SystemTime::now().into()).ok())
/// };
/// let _registration = sensor.serve(&"/lab/temperature".parse()?, answer).await?;
///
/// let app = App::new(node.face(), trust, options)?;
/// let hall = app.fetch(Interest::builder("/lab/temperature/hall".parse()?).build());
/// let roof = app.fetch(Interest::builder("/lab/temperature/roof".parse()?).build());
/// let (hall, roof) = tokio::try_join!(hall, roof)?;
/// assert_eq!([hall.content(), roof.content()], [b"21.5"; 2]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct App {
    client: Client,
    face: Arc<NdnSource<ClientFace>>,
}

/// Keeps prefixes registered, and their handlers running, until it is dropped.
#[derive(Debug)]
#[must_use = "the prefix is withdrawn when this is dropped"]
pub struct Registration(Vec<oneshot::Receiver<()>>);

impl App {
    /// An application on `face`, which accepts what the anchors of `trust` vouch for.
    pub fn new(face: Face, trust: Trust, options: ConsumerOptions) -> Result<Self, Error> {
        let client = Client::new([face], trust, options)?;
        Ok(Self { face: client.ndn()?.clone(), client })
    }

    /// An application on the forwarder at `uri`, with default options.
    pub async fn connect(uri: &FaceUri, trust: Trust) -> Result<Self, Error> {
        Self::new(Face::connect(uri).await?, trust, ConsumerOptions::default())
    }

    /// The client that fetches publications over the same face.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// As [`express`](Self::express), and then [`verify`](Self::verify).
    pub async fn fetch(&self, interest: Interest) -> Result<VerifiedData, Error> {
        self.verify(self.express(interest).await?).await
    }

    /// Sends an Interest, again and again with new Nonces, until its Data comes, a forwarder says
    /// that it has no route, or the [timeout](ConsumerOptions::timeout) is over.
    ///
    /// The Data is not verified.
    pub async fn express(&self, interest: Interest) -> Result<Data, Error> {
        check_len(interest.name(), interest.with_nonce(0).wire().len())?;
        let timeout = self.client.options().timeout;
        Ok(self.face.express(interest, Fanout::Any, timeout).await?.swap_remove(0))
    }

    /// Checks that a key which is trusted for the packet's name signed it, and is not revoked.
    /// It fetches the certificates and revocation lists that this takes.
    pub async fn verify(&self, packet: Data) -> Result<VerifiedData, Error> {
        Ok(self.client.policy().verify_data(&self.client, &*self.face, packet).await?)
    }

    /// Sends an Interest once, and waits for no answer.
    pub fn send(&self, interest: &Interest) -> Result<(), Error> {
        let interest = interest.with_nonce(fastrand::u32(..));
        check_len(interest.name(), interest.wire().len())?;
        self.face.command(AppCommand::Send(interest.into()));
        Ok(())
    }

    /// Registers `prefix`, and answers each Interest under it with the Data that `handler` gives.
    ///
    /// Up to 256 calls of the handler run at once. Where several prefixes match, the longest has
    /// the Interest. The prefix is registered again whenever the face reconnects.
    pub async fn serve<F>(
        &self,
        prefix: &Name,
        mut handler: impl FnMut(Interest) -> F + Send + 'static,
    ) -> Result<Registration, Error>
    where
        F: Future<Output = Option<Data>> + Send + 'static,
    {
        let (interests, mut arrivals) = mpsc::channel(MAX_CALLS);
        let (registered, outcome) = oneshot::channel();
        let (wanted, registration) = oneshot::channel();
        let registered = Some(registered);
        self.face.command(AppCommand::Serve(Handler {
            prefix: prefix.clone(),
            interests,
            registered,
            wanted,
        }));
        let limit = self.client.options().timeout;
        let outcome = timeout(limit, outcome).await;
        outcome
            .map_err(|_| Error::Timeout(prefix.clone(), limit))?
            .map_err(|_| Error::Stopped)??;

        let (face, calls) = (self.face.clone(), Arc::new(Semaphore::new(MAX_CALLS)));
        tokio::spawn(async move {
            while let Ok(call) = calls.clone().acquire_owned().await
                && let Some((interest, pit_token)) = arrivals.recv().await
            {
                let (face, answer) = (face.clone(), handler(interest));
                tokio::spawn(async move {
                    if let Some(data) = answer.await {
                        let mut reply = Frame::from(data);
                        reply.pit_token = pit_token;
                        face.command(AppCommand::Send(reply));
                    }
                    drop(call);
                });
            }
        });
        Ok(Registration(vec![registration]))
    }

    /// Serves the certificates that others need to verify what `signer` signs.
    pub async fn serve_certificates(&self, signer: &Signer) -> Result<Registration, Error> {
        let mut all = Registration(Vec::new());
        // A self-signed certificate is of use only to those who hold it already.
        for certificate in signer.chain().iter().filter(|it| !it.is_self_signed()) {
            let packet = certificate.packet().clone();
            let answer = move |interest: Interest| {
                let find = |name: &Name| {
                    Ok::<_, Infallible>(packet.name().starts_with(name).then(|| packet.clone()))
                };
                let Ok(answer) = ndnseal_security::answer(&interest, find);
                std::future::ready(answer)
            };
            all.0.append(&mut self.serve(certificate.key_name(), answer).await?.0);
        }
        Ok(all)
    }
}

fn check_len(name: &Name, len: usize) -> Result<(), ndnseal_net::Error> {
    if len > ndnseal_packet::MAX_PACKET_LEN {
        return Err(ndnseal_net::Error::TooLarge { name: name.clone(), len });
    }
    Ok(())
}
