//! Plain Interests, for hints. What they bring is not verified.

use std::time::Duration;

use ndnseal_packet::{Data, InterestBuilder};
use tokio::sync::oneshot;

use super::Client;
use super::driver::Command;
use crate::Error;
use crate::fetch::Fanout;

impl Client {
    /// The first answer to `interest`: from the best source, or after a Nack or a silence the next.
    ///
    /// It fails with `NotServed` once all sources have said that they have no route, and with
    /// `Timeout` after `patience`. The nonce is set here.
    pub(crate) async fn ask(
        &self,
        interest: InterestBuilder,
        patience: Duration,
    ) -> Result<Data, Error> {
        Ok(self.inquire(interest, Fanout::Any, patience).await?.swap_remove(0))
    }

    /// As [`ask`](Self::ask), with one answer from each source that has one, and at least one.
    pub(crate) async fn ask_each(
        &self,
        interest: InterestBuilder,
        patience: Duration,
    ) -> Result<Vec<Data>, Error> {
        self.inquire(interest, Fanout::Each, patience).await
    }

    pub(crate) async fn inquire(
        &self,
        interest: InterestBuilder,
        fanout: Fanout,
        patience: Duration,
    ) -> Result<Vec<Data>, Error> {
        let (reply, outcome) = oneshot::channel();
        self.send(Command::Ask { interest, fanout, patience, reply });
        outcome.await.unwrap_or(Err(Error::Stopped)).map_err(|error| self.0.troubles.explain(error))
    }
}
