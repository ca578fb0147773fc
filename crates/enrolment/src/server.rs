//! The authority on a face, with its record.

use std::collections::VecDeque;
use std::time::SystemTime;

use ndnseal_net::Face;
use ndnseal_packet::{Frame, Packet};
use ndnseal_security::Trust;
use ndnseal_transfer::ListWatcher;

use crate::{Authority, Error, Event, Record};

/// Past this many unsent bytes, requests are dropped, and their senders ask again.
const MAX_BACKLOG: usize = 4 << 20;

/// A running authority. The [crate] has an example.
#[derive(Debug)]
pub struct Server {
    authority: Authority,
    record: Record,
    face: Face,
    lists: ListWatcher,
    received: VecDeque<Frame>,
    events: VecDeque<Event>,
}

impl Server {
    /// Gives `authority` what `record` holds, and registers its prefixes on `face`.
    ///
    /// `lists` must watch the [authority's trust](Authority::trust). The lists that are on offer now
    /// are fetched before any request is answered.
    pub async fn start(
        mut authority: Authority,
        record: Record,
        mut lists: ListWatcher,
        mut face: Face,
    ) -> Result<Self, Error> {
        for issue in Record::read(record.folder())? {
            authority.remember(&issue?);
        }
        lists.refresh().await;
        for prefix in authority.prefixes(SystemTime::now().into()) {
            face.register(&prefix).await?;
        }
        let (received, events) = Default::default();
        let mut server = Self { authority, record, face, lists, received, events };
        server.apply_lists();
        Ok(server)
    }

    /// Serves until something happens. Nothing is served between calls.
    ///
    /// An error means that a certificate could not be recorded. It has not been sent, and the
    /// server must not be used again.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            match self.received.pop_front() {
                Some(frame) => self.answer(frame).await?,
                None => {
                    let mut frames = Vec::new();
                    tokio::select! {
                        _ = self.face.event(&mut frames) => {}
                        () = self.lists.changed() => self.apply_lists(),
                    }
                    self.received = frames.into();
                }
            }
        }
    }

    fn apply_lists(&mut self) {
        for list in self.lists.apply_to(&Trust::new([])).lists() {
            // The watcher also knows lists of keys below the authority, which bear on no request.
            if let Err(error) = self.authority.add_list(list.clone()) {
                tracing::debug!(%error, "revocation list is not used");
            }
        }
    }

    async fn answer(&mut self, frame: Frame) -> Result<(), Error> {
        let Packet::Interest(interest) = &frame.packet else { return Ok(()) };
        if self.face.backlog() > MAX_BACKLOG {
            return Ok(());
        }
        // A revocation that was written a moment ago counts for this very request.
        if matches!(interest.parameters(), Ok(Some(_))) && self.lists.reload() {
            self.apply_lists();
        }
        let answer = self.authority.handle(interest, SystemTime::now().into());
        while let Some(event) = self.authority.poll_event() {
            if let Event::Issued(issue) = &event {
                self.record.add(issue)?;
                // Before the answer, since the requester may ask for the certificate at once.
                if let Err(error) = self.face.register(issue.certificate.key_name()).await {
                    tracing::warn!("a certificate may be out of reach: {error}");
                }
            }
            self.events.push_back(event);
        }
        if let Some(answer) = answer {
            let mut reply = Frame::from(answer);
            reply.pit_token = frame.pit_token;
            self.face.send(reply);
        }
        Ok(())
    }
}
