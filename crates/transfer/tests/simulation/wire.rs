//! An IP link with a rate, a delay, a drop-tail queue and random loss, the same in each direction.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use ndnseal_net::{DatagramTransport, Scope, Transport};
use ndnseal_packet::{Bytes, Interest, LpPacket, Name};
use tokio::time::{Instant, Sleep, sleep_until};

pub(crate) const MS: Duration = Duration::from_millis(1);
/// The headers of IPv4 and UDP, and what they leave of Ethernet's packet.
const HEADERS: usize = 28;
const MAX_DATAGRAM: usize = 1472;
/// The most by which a late packet is late.
const MAX_DELAY: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) mbit: f64,
    pub(crate) rtt: Duration,
    /// The longest that a packet may wait.
    pub(crate) queue: Duration,
    /// The shares of packets that are lost, and that are late.
    pub(crate) loss: f64,
    pub(crate) late: f64,
    /// Whether a lost packet comes a round trip later and holds back all behind it, as in TCP.
    pub(crate) is_stream: bool,
    pub(crate) peer: Peer,
}

/// What is at the near end of the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Ndnseal,
    /// It acknowledges nothing.
    Nfd,
    /// It acknowledges nothing, and passes no Interest within 400 ms of an equal one.
    Ndnd,
}

impl Shape {
    /// A link that loses only what overflows its queue of one round trip.
    pub(crate) fn new(mbit: f64, rtt_ms: u32) -> Self {
        let rtt = rtt_ms * MS;
        Self { mbit, rtt, queue: rtt, loss: 0.0, late: 0.0, is_stream: false, peer: Peer::Ndnseal }
    }
}

/// One bottleneck, which any number of connections share.
#[derive(Clone)]
pub(crate) struct Wire {
    pub(crate) up: Arc<Mutex<Direction>>,
    pub(crate) down: Arc<Mutex<Direction>>,
}

pub(crate) struct Direction {
    pub(crate) shape: Shape,
    busy_until: Instant,
    last_arrival: Instant,
    is_dark: bool,
    /// Bytes that have crossed, headers included.
    pub(crate) carried: usize,
    /// Bytes that have been sent, whether or not they crossed.
    offered: usize,
}

impl Wire {
    pub(crate) fn new(shape: Shape) -> Self {
        let direction = || {
            let busy_until = Instant::now();
            Arc::new(Mutex::new(Direction {
                shape,
                busy_until,
                last_arrival: busy_until,
                is_dark: false,
                carried: 0,
                offered: 0,
            }))
        };
        Self { up: direction(), down: direction() }
    }

    /// The consumer's end and the producer's end of a new connection.
    pub(crate) fn connect(&self) -> (Transport, Transport) {
        let near: Arc<Mutex<Inbox>> = Arc::default();
        let far: Arc<Mutex<Inbox>> = Arc::default();
        let end = |direction: &Arc<_>, inbox: &Arc<_>, outbox: &Arc<_>| {
            let end = End {
                direction: Arc::clone(direction),
                inbox: Arc::clone(inbox),
                outbox: Arc::clone(outbox),
                timer: Box::pin(sleep_until(Instant::now())),
                passed: HashMap::new(),
            };
            Transport::datagram(end, Scope::NonLocal)
        };
        (end(&self.up, &near, &far), end(&self.down, &far, &near))
    }

    pub(crate) fn set_dark(&self, is_dark: bool) {
        self.up.lock().unwrap().is_dark = is_dark;
        self.down.lock().unwrap().is_dark = is_dark;
    }

    /// Bytes that have crossed towards the consumers.
    pub(crate) fn carried(&self) -> usize {
        self.down.lock().unwrap().carried
    }

    /// Bytes that have been sent towards the consumers.
    pub(crate) fn offered(&self) -> usize {
        self.down.lock().unwrap().offered
    }
}

impl Direction {
    /// When a packet of `len` bytes that is sent now arrives, if it does.
    pub(crate) fn admit(&mut self, len: usize) -> Option<Instant> {
        let now = Instant::now();
        self.offered += len;
        // The clock ticks in milliseconds. Who comes first within one must not always be the same.
        if self.is_dark
            || self.busy_until + MS.mul_f64(fastrand::f64()) > now + self.shape.queue + MS / 2
        {
            return None;
        }
        let sending = Duration::from_secs_f64(len as f64 * 8.0 / (self.shape.mbit * 1e6));
        self.busy_until = self.busy_until.max(now) + sending;
        self.carried += len;
        let mut arrival = self.busy_until + self.shape.rtt / 2;
        if fastrand::f64() < self.shape.late {
            arrival += MAX_DELAY.mul_f64(fastrand::f64());
        }
        let is_lost = fastrand::f64() < self.shape.loss;
        if self.shape.is_stream {
            let repair = if is_lost { self.shape.rtt } else { Duration::ZERO };
            self.last_arrival = self.last_arrival.max(arrival + repair);
            return Some(self.last_arrival);
        }
        (!is_lost).then_some(arrival)
    }
}

#[derive(Default)]
struct Inbox {
    /// By time of arrival, and then in order of sending.
    datagrams: BTreeMap<(Instant, u64), Vec<u8>>,
    sent: u64,
    reader: Option<Waker>,
}

struct End {
    direction: Arc<Mutex<Direction>>,
    inbox: Arc<Mutex<Inbox>>,
    outbox: Arc<Mutex<Inbox>>,
    timer: Pin<Box<Sleep>>,
    /// When an Interest last passed, by name and CanBePrefix.
    passed: HashMap<(Name, bool), Instant>,
}

impl End {
    /// Whether a stock forwarder would never have sent `datagram`.
    fn is_withheld(&mut self, peer: Peer, datagram: &[u8]) -> bool {
        let packet = LpPacket::decode(Bytes::copy_from_slice(datagram)).unwrap();
        if packet.fragment.is_empty() {
            return true;
        }
        let Ok(interest) = Interest::decode(packet.fragment) else { return false };
        let key = (interest.name().clone(), interest.can_be_prefix());
        let is_recent = self.passed.get(&key).is_some_and(|passed| passed.elapsed() < 400 * MS);
        if !is_recent {
            self.passed.insert(key, Instant::now());
        }
        is_recent && peer == Peer::Ndnd
    }
}

impl DatagramTransport for End {
    fn poll_send(&mut self, _: &mut Context<'_>, datagram: &[u8]) -> Poll<io::Result<()>> {
        let peer = self.direction.lock().unwrap().shape.peer;
        if peer != Peer::Ndnseal && self.is_withheld(peer, datagram) {
            return Poll::Ready(Ok(()));
        }
        if let Some(arrival) = self.direction.lock().unwrap().admit(datagram.len() + HEADERS) {
            let mut outbox = self.outbox.lock().unwrap();
            outbox.sent += 1;
            let key = (arrival, outbox.sent);
            outbox.datagrams.insert(key, datagram.to_vec());
            if let Some(reader) = outbox.reader.take() {
                reader.wake();
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(Bytes),
    ) -> Poll<io::Result<()>> {
        let mut inbox = self.inbox.lock().unwrap();
        inbox.reader = Some(cx.waker().clone());
        let Some((&(first, _), _)) = inbox.datagrams.first_key_value() else {
            return Poll::Pending;
        };
        if first > Instant::now() {
            self.timer.as_mut().reset(first);
            ready!(self.timer.as_mut().poll(cx));
        }
        let later = inbox.datagrams.split_off(&(Instant::now(), u64::MAX));
        for datagram in std::mem::replace(&mut inbox.datagrams, later).into_values() {
            deliver(datagram.into());
        }
        Poll::Ready(Ok(()))
    }

    fn max_len(&mut self) -> usize {
        MAX_DATAGRAM
    }
}
