//! Carries packets from one host to the other, at the times that a [`Link`] gives them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{process, thread};

use crate::host::Host;
use crate::link::Link;

/// Ordered by arrival.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Packet {
    arrival: Instant,
    bytes: Vec<u8>,
}

/// Starts one direction, which runs until the process ends.
pub(crate) fn spawn(from: Arc<Host>, link: Link, to: Arc<Host>) {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || admit(&from, link, &sender));
    thread::spawn(move || deliver(&receiver, &to));
}

fn admit(from: &Host, mut link: Link, wire: &Sender<Packet>) {
    let started = Instant::now();
    let mut buffer = vec![0; u16::MAX.into()];
    loop {
        let len = from.device.recv(&mut buffer).unwrap_or_else(|error| {
            // Figures taken over a link that is half gone would mislead.
            eprintln!("error: cannot read from a TUN device: {error}");
            process::exit(1);
        });
        if let Some(arrival) = link.carry(started.elapsed(), len) {
            let packet = Packet { arrival: started + arrival, bytes: buffer[..len].to_vec() };
            wire.send(packet).expect("delivery never ends first");
        }
    }
}

fn deliver(wire: &Receiver<Packet>, to: &Host) {
    let mut in_flight: BinaryHeap<Reverse<Packet>> = BinaryHeap::new();
    loop {
        let wait = match in_flight.peek() {
            Some(Reverse(next)) => next.arrival.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        if wait.is_zero()
            && let Some(Reverse(packet)) = in_flight.pop()
        {
            // A host that has taken its device down loses the packet, as a real one would.
            let _ = to.device.send(&packet.bytes);
            continue;
        }
        match wire.recv_timeout(wait) {
            Ok(packet) => in_flight.push(Reverse(packet)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
