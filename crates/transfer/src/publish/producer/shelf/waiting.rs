//! Interests that wait for a lookup, or for their version to be opened.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;
use ndnseal_packet::{Frame, Interest, Packet};
use ndnseal_security::PublicationName;

use crate::publish::producer::request::Sender;

/// The memory of all that waits: some 20,000 Interests.
const MAX_BYTES: usize = 8 << 20;

/// An Interest that shares nothing with the buffer that it was received in.
#[derive(Debug)]
pub(super) struct Question {
    pub(super) interest: Interest,
    pub(super) sender: Sender,
}

/// Past its bound it drops what comes, and the consumer asks again.
#[derive(Debug, Default)]
pub(super) struct Waiting {
    lookups: VecDeque<Question>,
    by_version: HashMap<PublicationName, Vec<Question>>,
    /// Those versions that no thread is opening yet.
    to_open: VecDeque<PublicationName>,
    bytes: usize,
}

impl Question {
    pub(super) fn new(interest: &Interest, frame: &Frame) -> Self {
        let wire = Bytes::copy_from_slice(interest.wire());
        let mut sender = Sender::of(frame);
        sender.detach();
        Self { interest: Interest::decode(wire).expect("it was decoded before"), sender }
    }

    pub(super) fn into_frame(self) -> Frame {
        self.sender.reply(Packet::Interest(self.interest))
    }

    /// With room for the name of its version, as a key and in the queue.
    fn size(&self) -> usize {
        size_of::<Self>() + 3 * self.interest.wire().len()
    }
}

impl Waiting {
    pub(super) fn push_lookup(&mut self, question: Question) {
        if self.admit(&question) {
            self.lookups.push_back(question);
        }
    }

    pub(super) fn push_for(&mut self, name: PublicationName, question: Question) {
        if !self.admit(&question) {
            return;
        }
        let questions = self.by_version.entry(name).or_insert_with_key(|name| {
            self.to_open.push_back(name.clone());
            Vec::new()
        });
        questions.push(question);
    }

    /// The first `count` Interests that wait for a lookup.
    pub(super) fn take_lookups(&mut self, count: usize) -> Vec<Question> {
        let questions = self.lookups.drain(..count.min(self.lookups.len())).collect();
        self.release(questions)
    }

    /// The next version to open. Interests for it go on gathering until they are taken.
    pub(super) fn next_to_open(&mut self) -> Option<PublicationName> {
        self.to_open.pop_front()
    }

    pub(super) fn take_for(&mut self, name: &PublicationName) -> Vec<Question> {
        let questions = self.by_version.remove(name).unwrap_or_default();
        self.release(questions)
    }

    fn admit(&mut self, question: &Question) -> bool {
        let has_room = self.bytes + question.size() <= MAX_BYTES;
        if has_room {
            self.bytes += question.size();
        }
        has_room
    }

    fn release(&mut self, questions: Vec<Question>) -> Vec<Question> {
        self.bytes -= questions.iter().map(Question::size).sum::<usize>();
        questions
    }
}
