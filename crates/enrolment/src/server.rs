//! The authority on a face, with its record.

use std::collections::VecDeque;
use std::path::Path;
use std::time::SystemTime;

use ndnseal_net::Face;
use ndnseal_packet::{Frame, Packet};

use crate::lists::ListFile;
use crate::{Authority, Error, Event, Record};

/// Past this many unsent bytes, requests are dropped, and their senders ask again.
const MAX_BACKLOG: usize = 4 << 20;

/// A running authority. The [crate] has an example.
#[derive(Debug)]
pub struct Server {
    authority: Authority,
    record: Record,
    face: Face,
    lists: Vec<ListFile>,
    received: VecDeque<Frame>,
    events: VecDeque<Event>,
}

impl Server {
    /// Gives `authority` what `record` holds, and registers its prefixes on `face`.
    pub async fn start(
        mut authority: Authority,
        record: Record,
        mut face: Face,
    ) -> Result<Self, Error> {
        for issue in Record::read(record.folder())? {
            authority.remember(&issue?);
        }
        for prefix in authority.prefixes(SystemTime::now().into()) {
            face.register(&prefix).await?;
        }
        Ok(Self {
            authority,
            record,
            face,
            lists: Vec::new(),
            received: VecDeque::new(),
            events: VecDeque::new(),
        })
    }

    /// [Adds](Authority::add_list) the revocation list at `path`, now and whenever the file changes.
    pub fn follow_list(&mut self, path: &Path) -> Result<(), Error> {
        self.lists.push(ListFile::open(path, &mut self.authority)?);
        Ok(())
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
                    self.face.event(&mut frames).await;
                    self.received = frames.into();
                }
            }
        }
    }

    async fn answer(&mut self, frame: Frame) -> Result<(), Error> {
        let Packet::Interest(interest) = &frame.packet else { return Ok(()) };
        if self.face.backlog() > MAX_BACKLOG {
            return Ok(());
        }
        for list in &mut self.lists {
            list.refresh(&mut self.authority);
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
