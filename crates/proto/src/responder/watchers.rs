//! A producer's latest changes, and the Interests that wait for the next.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use ndnseal_format::catalog::MAX_ENTRIES_LEN;
use ndnseal_format::notice::{Cursor, MAX_HOLD, Notice, Request, bears_on};
use ndnseal_packet::{Frame, Interest, Name, Packet};

use super::{ReplyPath, VersionKey};

/// The changes that are remembered. A watcher that is further behind lists again.
const MAX_CHANGES: usize = 4096;
/// The cursor of a prefix with no changes moves on in such steps. It then stays among the
/// remembered changes, and is still the same for all watchers.
const CURSOR_STEP: u64 = 1024;
/// Watchers of one prefix share a place, because they ask under one name.
const MAX_HELD: usize = 8192;

/// Answers the Interests of watchers, and holds those for which there is no news.
#[derive(Debug)]
pub struct Watchers {
    producer: u64,
    /// The latest new versions, oldest first.
    changes: VecDeque<VersionKey>,
    /// The position of the first of them.
    first: u64,
    /// By the name of the Interest.
    held: BTreeMap<Name, HeldRequest>,
}

#[derive(Debug)]
struct HeldRequest {
    request: Request,
    path: ReplyPath,
    /// Whether it was held at the last sweep.
    is_old: bool,
}

impl Watchers {
    /// How often to [`sweep`](Self::sweep).
    pub const SWEEP_INTERVAL: Duration = Duration::from_secs(MAX_HOLD.as_secs() / 2);

    /// For the producer of this number, which must be another each time that it starts.
    pub fn new(producer: u64) -> Self {
        Self { producer, changes: VecDeque::new(), first: 0, held: BTreeMap::new() }
    }

    /// Whether any Interest is held.
    pub fn is_watched(&self) -> bool {
        !self.held.is_empty()
    }

    /// Answers `interest`, which makes `request`, or else holds it.
    pub fn handle(
        &mut self,
        interest: &Interest,
        request: Request,
        mut path: ReplyPath,
    ) -> Option<Frame> {
        // The forwarder may have the producer of that cursor behind it too.
        if request.after.is_some_and(|cursor| cursor.producer != self.producer) {
            return Some(path.reply_or_refuse(interest, None));
        }
        let notice = self.notice(&request);
        if notice.added.as_ref().is_none_or(|added| !added.is_empty()) {
            return Some(path.reply(Packet::Data(notice.packet(&request))));
        }
        let name = request.name();
        let is_old = self.held.remove(&name).is_some_and(|held| held.is_old);
        if self.held.len() == MAX_HELD {
            return Some(path.reply_or_refuse(interest, None));
        }
        path.detach();
        self.held.insert(name, HeldRequest { request, path, is_old });
        None
    }

    /// Notes that versions were `added`, or if `None` that it is not known which, and gives the
    /// answers for those who waited.
    pub fn record(&mut self, added: Option<&[VersionKey]>) -> Vec<Frame> {
        let Some(added) = added else {
            self.first = self.end() + 1;
            self.changes.clear();
            return self.answer(|_| true);
        };
        self.changes.extend(added.iter().map(|(name, version)| (name.detached(), *version)));
        let surplus = self.changes.len().saturating_sub(MAX_CHANGES);
        self.changes.drain(..surplus);
        self.first += surplus as u64;
        self.answer(|held| added.iter().any(|(name, _)| bears_on(&held.request.prefix, name)))
    }

    /// Answers those who have waited since before the last sweep, so that they know that we live.
    pub fn sweep(&mut self) -> Vec<Frame> {
        self.answer(|held| std::mem::replace(&mut held.is_old, true))
    }

    fn answer(&mut self, mut is_due: impl FnMut(&mut HeldRequest) -> bool) -> Vec<Frame> {
        let mut due = Vec::new();
        for (name, mut held) in std::mem::take(&mut self.held) {
            if is_due(&mut held) {
                let packet = self.notice(&held.request).packet(&held.request);
                due.push(held.path.reply(Packet::Data(packet)));
            } else {
                self.held.insert(name, held);
            }
        }
        due
    }

    /// The changes after the request's cursor, as far as they fit a packet.
    fn notice(&self, request: &Request) -> Notice {
        let cursor = |position| Cursor { producer: self.producer, position };
        let changes = (self.first..).zip(&self.changes);
        let changes = changes.filter(|(_, (name, _))| bears_on(&request.prefix, name));
        let after = request.after.map(|cursor| cursor.position);
        let after = after.filter(|position| (self.first..=self.end()).contains(position));

        let mut next = self.first.max(self.end() / CURSOR_STEP * CURSOR_STEP);
        let (mut added, mut len) = (Vec::new(), 0);
        for (position, version) in changes {
            if after.is_some_and(|after| position >= after) {
                len += Notice::entry_len(&version.0);
                if len > MAX_ENTRIES_LEN {
                    return Notice { cursor: cursor(position), added: Some(added) };
                }
                added.push(version.clone());
            }
            next = next.max(position + 1);
        }
        Notice { cursor: cursor(next), added: after.map(|_| added) }
    }

    fn end(&self) -> u64 {
        self.first + self.changes.len() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str, version: u64) -> VersionKey {
        (name.parse().unwrap(), version)
    }

    fn ask(watchers: &mut Watchers, prefix: &str, after: Option<Cursor>) -> Option<Frame> {
        let name = Request { prefix: prefix.parse().unwrap(), after }.name();
        let request = Request::parse(&name).unwrap();
        let interest = Interest::builder(name).build();
        watchers.handle(&interest, request, ReplyPath::of(&interest.clone().into()))
    }

    fn read(frames: impl IntoIterator<Item = Frame>) -> Notice {
        let frames = Vec::from_iter(frames);
        let [Frame { packet: Packet::Data(data), .. }] = &frames[..] else { panic!("{frames:?}") };
        assert!(data.wire().len() <= ndnseal_packet::MAX_PACKET_LEN);
        Notice::decode(data.content()).unwrap()
    }

    #[test]
    fn watchers_of_a_prefix_share_one_answer_with_only_what_bears_on_it() {
        let mut watchers = Watchers::new(7);
        let early = read(ask(&mut watchers, "/a/b", None));
        assert!(watchers.record(Some(&[key("/a/c", 1)])).is_empty());
        assert_eq!((read(ask(&mut watchers, "/a/b", None)), &early.added), (early.clone(), &None));

        assert!((0..3).all(|_| ask(&mut watchers, "/a/b", Some(early.cursor)).is_none()));
        assert!(watchers.record(Some(&[key("/a/c/32=current", 1)])).is_empty());
        let added = [key("/a/b/32=releases", 1), key("/a/32=current", 1), key("/z", 1)];
        assert_eq!(read(watchers.record(Some(&added))).added.unwrap(), added[..2]);

        let foreign = Cursor { producer: 8, ..early.cursor };
        let refusal = ask(&mut watchers, "/a/b", Some(foreign)).unwrap();
        assert!(matches!(refusal.packet, Packet::Nack(..)));
    }

    #[test]
    fn many_changes_come_in_pages_and_too_many_are_unknown() {
        let mut watchers = Watchers::new(7);
        let start = read(ask(&mut watchers, "/a", None)).cursor;
        let added: Vec<_> = (0..3000).map(|version| key("/a/b", version)).collect();
        watchers.record(Some(&added));
        let (mut cursor, mut told) = (start, Vec::new());
        while let Some(frame) = ask(&mut watchers, "/a", Some(cursor)) {
            let notice = read([frame]);
            cursor = notice.cursor;
            told.extend(notice.added.unwrap());
        }
        assert_eq!(told, added);
        assert_eq!(read(watchers.record(None)).added, None);
        assert_eq!(read(ask(&mut watchers, "/a", Some(start))).added, None);
    }

    #[test]
    fn a_quiet_prefix_beside_a_busy_one_gets_only_signs_of_life() {
        let mut watchers = Watchers::new(7);
        let mut cursor = read(ask(&mut watchers, "/quiet", None)).cursor;
        for _ in 0..8 {
            assert!(ask(&mut watchers, "/quiet", Some(cursor)).is_none());
            assert!(watchers.record(Some(&vec![key("/busy", 1); 1500])).is_empty());
            assert!(watchers.sweep().is_empty());
            let notice = read(watchers.sweep());
            assert_eq!(notice.added, Some(Vec::new()));
            cursor = notice.cursor;
        }
    }
}
