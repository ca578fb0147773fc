//! Two link services over a simulated path, on a virtual clock.

use std::collections::BTreeMap;

use ndnseal_packet::{Data, Interest, Name, Packet};

use super::*;

const STEP: Duration = Duration::from_micros(500);

/// The same in both directions.
#[derive(Clone)]
struct Path {
    bits_per_second: f64,
    rtt: Duration,
    loss: f64,
    /// The share of datagrams that is delayed by up to 40 ms.
    reordering: f64,
    queue_len: usize,
    /// Larger datagrams vanish, and nobody is told.
    mtu: usize,
}

const CLEAN: Path = Path {
    bits_per_second: 100e6,
    rtt: Duration::from_millis(50),
    loss: 0.0,
    reordering: 0.0,
    queue_len: 2 << 20,
    mtu: 1472,
};

/// One end, and what it has sent that is still on its way.
struct End {
    service: LinkService,
    busy_until: Instant,
    on_the_way: BTreeMap<(Instant, u64), Vec<u8>>,
    datagrams: u64,
    /// With IPv4 and UDP headers.
    bytes: usize,
}

/// A consumer that keeps a window of Interests pending and never repeats one, and a producer.
struct Trial {
    path: Path,
    now: Instant,
    random: fastrand::Rng,
    consumer: End,
    producer: End,
    asked: u64,
    marks: u64,
}

impl End {
    fn new(role: Role, now: Instant) -> Self {
        let service = LinkService::new(role, None, &Budgets::default());
        Self { service, busy_until: now, on_the_way: BTreeMap::new(), datagrams: 0, bytes: 0 }
    }

    fn transmit(&mut self, now: Instant, path: &Path, random: &mut fastrand::Rng) {
        self.service.handle_time(now);
        while let Some(datagram) = next_datagram(&mut self.service, now) {
            let len = datagram.len() + 28;
            self.datagrams += 1;
            self.bytes += len;
            let queued = (self.busy_until - now).as_secs_f64() * path.bits_per_second / 8.0;
            if datagram.len() > path.mtu || queued as usize + len > path.queue_len {
                continue;
            }
            let duration = Duration::from_secs_f64(len as f64 * 8.0 / path.bits_per_second);
            self.busy_until = self.busy_until.max(now) + duration;
            let mut arrival = self.busy_until + path.rtt / 2;
            if random.f64() < path.reordering {
                arrival += Duration::from_millis(random.u64(..=40));
            }
            if random.f64() >= path.loss {
                self.on_the_way.insert((arrival, self.datagrams), datagram);
            }
        }
        assert!(self.service.deadline(now).is_none_or(|deadline| deadline > now));
    }

    fn receive(&mut self, now: Instant, from: &mut Self) -> Vec<Frame> {
        let mut frames = Vec::new();
        while let Some(next) = from.on_the_way.first_entry().filter(|next| next.key().0 <= now) {
            if let Received::Frame(frame) =
                self.service.handle_datagram(now, next.remove().into()).unwrap()
            {
                frames.push(frame);
            }
        }
        frames
    }
}

impl Trial {
    /// The two ends have greeted each other when this returns.
    fn new(path: Path) -> Self {
        fastrand::seed(1);
        let now = Instant::now();
        let mut trial = Self {
            path,
            now,
            random: fastrand::Rng::with_seed(1),
            consumer: End::new(Role::Caller, now),
            producer: End::new(Role::Listener, now),
            asked: 0,
            marks: 0,
        };
        while !trial.consumer.service.status().is_reliable {
            trial.step();
            assert!(trial.now < now + MAX_AGE);
        }
        trial
    }

    /// Gives the number of segments that arrived.
    fn step(&mut self) -> u64 {
        self.now += STEP;
        for frame in self.producer.receive(self.now, &mut self.consumer) {
            let Packet::Interest(interest) = frame.packet else { panic!("{frame:?}") };
            self.producer.service.push(self.now, &segment(interest.name()));
        }
        let frames = self.consumer.receive(self.now, &mut self.producer);
        self.marks += frames.iter().filter(|frame| frame.congestion_mark).count() as u64;
        self.consumer.transmit(self.now, &self.path, &mut self.random);
        self.producer.transmit(self.now, &self.path, &mut self.random);
        frames.len() as u64
    }

    /// Gives the goodput in Mbit/s, counting 8 KiB a segment.
    fn fetch(&mut self, count: u64, window: u64) -> f64 {
        let start = self.now;
        let first = self.asked;
        let mut arrived = 0;
        let mut progress = start;
        while arrived < count {
            while self.asked - first < count.min(arrived + window) {
                self.consumer.service.push(self.now, &interest(self.asked));
                self.asked += 1;
            }
            let fresh = self.step();
            if fresh > 0 {
                progress = self.now;
            }
            arrived += fresh;
            assert!(self.now < progress + Duration::from_secs(10), "stalled at {arrived}");
        }
        assert_eq!(arrived, count, "each segment arrives once");
        (count * 8192 * 8) as f64 / (self.now - start).as_secs_f64() / 1e6
    }

    fn resent_share(&self) -> f64 {
        let status = self.producer.service.status();
        status.resent as f64 / status.sent as f64
    }
}

fn interest(number: u64) -> Frame {
    Interest::builder("/p".parse::<Name>().unwrap().with_segment(number)).nonce(1).build().into()
}

/// As large as a segment with a long proof.
fn segment(name: &Name) -> Frame {
    Data::builder(name.clone()).content(&[7; 8660]).digest().into()
}

fn next_datagram(service: &mut LinkService, now: Instant) -> Option<Vec<u8>> {
    let mut datagram = Vec::new();
    service.poll_transmit(now, &mut datagram).then_some(datagram)
}

fn drain(service: &mut LinkService, now: Instant) -> Vec<LpPacket> {
    service.handle_time(now);
    let datagrams = std::iter::from_fn(|| next_datagram(service, now));
    datagrams.map(|datagram| LpPacket::decode(datagram.into()).unwrap()).collect()
}

fn deliver(service: &mut LinkService, now: Instant, packet: &LpPacket) -> Received {
    let mut datagram = Vec::new();
    packet.encode(&mut datagram);
    service.handle_datagram(now, datagram.into()).unwrap()
}

#[test]
fn reliability_costs_a_clean_path_next_to_nothing() {
    let mut trial = Trial::new(CLEAN);
    trial.producer.service.set_limit(1472);
    trial.fetch(1000, 100);
    assert_eq!(trial.resent_share(), 0.0);
    let efficiency = 1000.0 * 8192.0 / trial.producer.bytes as f64;
    assert!(efficiency > 0.90, "{efficiency}");
}

#[test]
fn five_percent_loss_each_way_is_repaired_with_few_needless_copies() {
    let mut trial = Trial::new(Path { loss: 0.05, ..CLEAN });
    let goodput = trial.fetch(3000, 160);
    assert!(goodput > 70.0, "{goodput}");
    assert!(trial.resent_share() < 0.06, "{}", trial.resent_share());
}

#[test]
fn a_loss_is_marked_only_if_a_full_queue_explains_it() {
    let mut random = Trial::new(Path { loss: 0.01, ..CLEAN });
    random.fetch(1000, 60);
    // Of about 70 losses, only one within the queue of the first burst may pass for congestion.
    assert!(random.marks <= 1, "{}", random.marks);
    let mut full = Trial::new(Path { bits_per_second: 20e6, queue_len: 125_000, ..CLEAN });
    full.fetch(2000, 32);
    assert!(full.marks > 0);
}

#[test]
fn a_burst_of_answers_waits_in_the_link_and_not_in_a_router() {
    let mut trial = Trial::new(Path { queue_len: 625_000, ..CLEAN });
    trial.fetch(1000, 1000);
    assert!(trial.resent_share() < 0.15, "{}", trial.resent_share());
}

#[test]
fn reordering_is_learnt_and_not_taken_for_loss() {
    let mut trial = Trial::new(Path { bits_per_second: 50e6, reordering: 0.01, ..CLEAN });
    trial.fetch(2000, 60);
    assert!(trial.resent_share() < 0.003, "{}", trial.resent_share());
}

#[test]
fn fragments_are_spread_out_for_a_queue_that_a_packet_does_not_fit() {
    for queue_len in [4000, 8000] {
        let mut trial = Trial::new(Path { bits_per_second: 10e6, queue_len, ..CLEAN });
        let goodput = trial.fetch(400, 12);
        assert!(goodput > 5.0, "{goodput} with {queue_len}");
    }
}

#[test]
fn a_slow_or_long_path_gets_nothing_twice() {
    let slow = Path { bits_per_second: 64e3, ..CLEAN };
    let long = Path { rtt: Duration::from_millis(2500), ..CLEAN };
    for path in [slow, long] {
        let mut trial = Trial::new(path);
        trial.fetch(12, 4);
        assert_eq!(trial.resent_share(), 0.0);
        assert_eq!(trial.consumer.service.status().resent, 0);
    }
}

#[test]
fn a_window_that_overflows_a_slow_path_is_repaired_oldest_first() {
    let mut trial = Trial::new(Path { bits_per_second: 64e3, queue_len: 16_000, ..CLEAN });
    let goodput = trial.fetch(20, 10);
    assert!(goodput > 0.05, "{goodput}");
}

#[test]
fn an_overloaded_path_is_marked_and_not_flooded_with_resends() {
    let mut trial = Trial::new(Path { bits_per_second: 2e6, queue_len: 12_000, ..CLEAN });
    let goodput = trial.fetch(300, 50);
    assert!(goodput > 1.5, "{goodput}");
    assert!(trial.resent_share() < 0.15, "{}", trial.resent_share());
    assert!(trial.marks > 10, "{}", trial.marks);
}

#[test]
fn fifteen_megabytes_in_flight_are_all_repaired() {
    let rtt = Duration::from_millis(300);
    let path = Path { bits_per_second: 400e6, rtt, loss: 0.02, queue_len: 16 << 20, ..CLEAN };
    Trial::new(path).fetch(4000, 1800);
}

#[test]
fn the_mtu_is_found_with_no_word_from_routers() {
    for (mtu, found) in [(8800, 8800), (1472, 1472), (1252, 1232), (548, 548), (300, 256)] {
        let mut trial = Trial::new(Path { mtu, ..CLEAN });
        trial.fetch(200, 20);
        assert_eq!(trial.producer.service.status().mtu, found);
    }
}

#[test]
fn a_path_that_narrows_or_goes_dark_loses_nothing() {
    let mut trial = Trial::new(Path { mtu: 8800, ..CLEAN });
    trial.fetch(50, 10);
    trial.path.mtu = 1372;
    trial.fetch(50, 10);
    assert_eq!(trial.producer.service.status().mtu, 1372);

    trial.path.loss = 1.0;
    trial.consumer.service.push(trial.now, &interest(u64::MAX));
    assert_eq!((0..4000).map(|_| trial.step()).sum::<u64>(), 0);
    trial.path.loss = 0.0;
    assert_eq!((0..2000).map(|_| trial.step()).sum::<u64>(), 1);
}

#[test]
fn a_peer_that_never_acknowledges_gets_plain_packets_once() {
    for (role, probes) in [(Role::Caller, 5), (Role::Listener, 0)] {
        let start = Instant::now();
        let mut service = LinkService::new(role, None, &Budgets::default());
        service.push(start, &interest(0));
        service.push(start, &segment(&"/p".parse().unwrap()));
        let times = (0..3000).map(|step| start + Duration::from_millis(10 * step));
        let sent = times.flat_map(|now| drain(&mut service, now));
        let (idle, full): (Vec<_>, Vec<_>) = sent.partition(|packet| packet.fragment.is_empty());
        assert_eq!(idle.len(), probes);
        assert_eq!(full.len(), 1 + 7);
        assert_eq!(full[0].fields_len(), 0);
        assert!(full.iter().all(|packet| packet.tx_sequence.is_none()));
    }
}

#[test]
fn a_peer_like_nfd_gets_every_tx_sequence_and_a_resend_after_silence() {
    let now = Instant::now();
    let mut service = LinkService::new(Role::Listener, None, &Budgets::default());
    let mut asking = LpPacket::from(&interest(0));
    asking.sequence = Some(0);
    asking.tx_sequence = Some(0);
    assert_eq!(deliver(&mut service, now, &asking), Received::Frame(interest(0)));
    asking.tx_sequence = Some(1);
    assert_eq!(deliver(&mut service, now, &asking), Received::Nothing);

    let data = segment(&"/p".parse().unwrap());
    service.push(now, &data);
    let sent = drain(&mut service, now + receipts::ACK_DELAY);
    assert_eq!(sent[0].acks, [0, 1]);
    let mut acks = LpPacket::default();
    acks.acks = sent[1..7].iter().map(|packet| packet.tx_sequence.unwrap()).collect();
    deliver(&mut service, now + Duration::from_millis(10), &acks);

    // The consumer has asked again, which must not send the whole packet a second time.
    service.push(now + Duration::from_millis(20), &data);
    let [again] = &drain(&mut service, now + Duration::from_millis(300))[..] else { panic!() };
    assert_eq!((again.sequence, &again.fragment), (sent[7].sequence, &sent[7].fragment));
    assert!(again.tx_sequence > sent[7].tx_sequence);
}

#[test]
fn a_forged_source_address_gets_no_second_copy() {
    let start = Instant::now();
    let mut service = LinkService::new(Role::Listener, None, &Budgets::default());
    let mut asking = LpPacket::from(&interest(0));
    asking.tx_sequence = Some(0);
    asking.acks = (0..100).collect();
    deliver(&mut service, start, &asking);
    service.push(start, &segment(&"/p".parse().unwrap()));
    let times = (0..300).map(|step| start + Duration::from_millis(100 * step));
    let sent = times.flat_map(|now| drain(&mut service, now));
    assert_eq!(sent.filter(|packet| !packet.fragment.is_empty()).count(), 7);
}
