//! How much memory a measurement will take.

use std::collections::HashMap;

use ndnseal_net::NodeConfig;
use ndnseal_packet::MAX_PACKET_LEN;
use ndnseal_security::{PrivateKey, Scheme};
use ndnseal_transfer::{ConsumerOptions, Error};

use super::{Cache, Case};
use crate::Samples;

/// A leaf's hash, and about one parent's.
const TREE_NODES: u64 = 64;
/// A segment's headers, a long proof, and its entry in a table.
const PACKET_OVERHEAD: u64 = 1000;
/// What is noted of one segment at one consumer, to find its latency.
const LATENCY_NOTES: u64 = 128;

/// Estimates the bytes that measuring `cases` takes.
///
/// Contenders take turns, so every publication is held throughout. Only one case runs at a time.
pub fn memory_needed(cases: &[Case]) -> Result<u64, Error> {
    let mut signature_lens = HashMap::new();
    let mut shapes = Vec::new();
    let mut held = (cases.len() * 5 * Samples::MAX_BYTES) as u64;
    let mut running = 0;
    for case in cases {
        let shape = &case.shape;
        let mut signature = 0;
        if shape.scheme == Scheme::PerSegment {
            signature = match signature_lens.get(&shape.algorithm) {
                Some(&len) => len,
                None => PrivateKey::generate(shape.algorithm)?.sign(b"")?.len(),
            };
            signature_lens.insert(shape.algorithm, signature);
        }
        // What fits no packet is refused later, and takes no memory.
        if shape.segment_size == 0 || shape.segment_size.saturating_add(signature) > MAX_PACKET_LEN
        {
            continue;
        }
        let segments = shape.size.div_ceil(shape.segment_size) as u64;
        let packet = (shape.segment_size + signature) as u64 + PACKET_OVERHEAD;
        if !shapes.contains(shape) {
            shapes.push(*shape);
            held += segments * (TREE_NODES + signature as u64);
            held += shape.share_of(segments) as u64 * packet;
        }
        let produced = shape.size as u64 + segments * packet;
        running = running.max(produced + in_network(case, segments, packet));
    }
    Ok(held + running)
}

/// The bytes in the content stores and the consumers.
fn in_network(Case { shape, topology }: &Case, segments: u64, packet: u64) -> u64 {
    let wanted = shape.share_of(segments) as u64;
    let consumers = u64::from(topology.consumers);
    let fetched = segments.min(consumers * wanted) * packet;
    let store = fetched.min(NodeConfig::default().forwarder.cache_size as u64);
    let warm = if topology.cache == Cache::Warm { fetched } else { 0 };
    let window = wanted.min(ConsumerOptions::default().window as u64) * packet;
    warm + u64::from(topology.hops) * store + consumers * (window + wanted * LATENCY_NOTES)
}
