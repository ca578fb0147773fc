//! One Interest and its answer.

use ndnseal_packet::{Data, Frame, Interest, Packet};
use tokio::time::timeout;

use super::{Face, FaceState};
use crate::Error;

impl Face {
    /// Sends an Interest, and waits for its Data until the Interest's lifetime is over.
    ///
    /// It gets a Nonce if it has none, and is sent again on each new connection. Other frames that
    /// arrive meanwhile are kept for the next [`event`](Self::event). The Data is not verified.
    ///
    /// ```
    /// use ndnseal_net::{Error, Node, NodeConfig};
    /// use ndnseal_packet::{Interest, NackReason};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let node = Node::spawn(NodeConfig::default());
    /// let answer = node.face().express(Interest::builder("/nobody".parse()?).build()).await;
    /// assert!(matches!(answer, Err(Error::Nacked { reason: NackReason::NO_ROUTE, .. })));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn express(&mut self, interest: Interest) -> Result<Data, Error> {
        let name = interest.name().clone();
        let lifetime = interest.lifetime();
        match timeout(lifetime, self.exchange(interest)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(Error::TimedOut { name, lifetime }),
        }
    }

    async fn exchange(&mut self, mut interest: Interest) -> Result<Data, Error> {
        if interest.nonce().is_none() {
            interest = interest.with_nonce(fastrand::u32(..));
        }
        loop {
            self.until(|face| (!matches!(face.state, FaceState::Connecting(_))).then_some(()))
                .await;
            let mut examined = self.held.len();
            self.try_send(interest.clone())?;
            let answer = self.until(|face| {
                let fresh = &face.held[examined..];
                match fresh.iter().position(|frame| answers(frame, &interest)) {
                    Some(index) => Some(Some(face.held.remove(examined + index).packet)),
                    None if face.is_connected() => {
                        examined = face.held.len();
                        None
                    }
                    None => Some(None),
                }
            });
            match answer.await {
                Some(Packet::Data(data)) => return Ok(data.detached()),
                Some(Packet::Nack(_, reason)) => {
                    return Err(Error::Nacked { name: interest.name().clone(), reason });
                }
                // The old Nonce might look like a loop upstream.
                _ => interest = interest.with_nonce(fastrand::u32(..)),
            }
        }
    }
}

fn answers(frame: &Frame, interest: &Interest) -> bool {
    match &frame.packet {
        Packet::Data(data) => interest.matches(data),
        Packet::Nack(nacked, _) => {
            nacked.name() == interest.name() && nacked.nonce() == interest.nonce()
        }
        Packet::Interest(_) => false,
    }
}
