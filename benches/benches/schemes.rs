//! Produce, consume and end to end on one thread: the code of `ndnseal bench`, beside bare Ed25519.
//!
//!     cargo bench -p ndnseal-benches --features merkle --bench schemes
//!
//! The argument `-- tables` matches no Criterion benchmark, and so gives the tables alone.

mod harness;
#[path = "../../binaries/src/commands/bench/network.rs"]
#[allow(dead_code, reason = "one consumer and one cold cache are enough here")]
mod network;
mod record;
#[path = "../../binaries/src/commands/bench/workload.rs"]
mod workload;

use std::cell::RefCell;
use std::hint::black_box;
use std::time::Duration;

use ed25519_dalek::{Signer, SigningKey, Verifier, verify_batch};
use harness::{Table, timed};
use ndnseal_packet::Data;
use ndnseal_security::Algorithm::{self, Ed25519, MlDsaB44};
use ndnseal_security::{Fault, Proof, Scheme};
use network::{Topology, Watch};
use workload::{Packets, Shape, Workload};

/// MiB of content, and KiB in a segment.
const WORKLOADS: [(usize, usize); 3] = [(1, 4), (4, 4), (16, 8)];
const FRACTION: f64 = 0.1;
const VARIANTS: [(Scheme, Proof); 5] = [
    (Scheme::PerSegment, Proof::Cap),
    (Scheme::Sha256Merkle, Proof::Cap),
    (Scheme::Blake3Merkle, Proof::Cap),
    (Scheme::Sha256Merkle, Proof::Full),
    (Scheme::Blake3Merkle, Proof::Full),
];
const COLUMNS: [&str; 3] = ["Produce, ms", "Consume, ms", "End to end, ms"];

fn main() {
    workload::on_threads(1, || WORKLOADS.map(|(mib, kib)| compare(mib, kib))).unwrap();
}

fn compare(mib: usize, kib: usize) {
    let name = format!("schemes-{mib}");
    let workloads = [Ed25519, MlDsaB44].map(|algorithm| prepare(algorithm, mib, kib));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let fetch = |workload| {
        runtime.block_on(network::run(workload, Topology::PLAIN, Watch::Duration)).unwrap()
    };
    let packets = RefCell::new(Packets::default());
    let bare = Bare::new(&workloads[0][0].1);

    let (mut table, [produce, consume, end_to_end]) = (Table::new(&name), COLUMNS);
    for (row, workload) in workloads.iter().flatten() {
        table.add(row, produce, || workload.produce(&mut packets.borrow_mut()).unwrap());
        table.add(row, consume, || workload.consume().unwrap());
        table.add(row, end_to_end, || fetch(workload).fetch);
    }
    table.add("bare ed25519-dalek", produce, || timed(|| bare.sign()));
    table.add("bare ed25519-dalek", consume, || timed(|| bare.verify()));
    table.add("bare ed25519-dalek, one batch", consume, || timed(|| bare.verify_batch()));
    table.run(Duration::from_secs(8), |_, seconds| seconds * 1e3);

    for (row, workload) in workloads.iter().flatten() {
        let counts = fetch(workload).counts;
        let segments = counts.segments.bytes_sent + counts.segments.bytes_received;
        let overhead = (segments - counts.content_bytes) / counts.segments.segments_fetched;
        let opening = counts.total_bytes_sent + counts.total_bytes_received - segments;
        println!("{row:<48}  {overhead} bytes beside each segment, and {opening} to open");
        let cells = [("Overhead, bytes", overhead as f64), ("Opening, bytes", opening as f64)];
        record::row(&name, row, cells);
    }
}

/// Each variant that fits a packet, with its row's name.
fn prepare(algorithm: Algorithm, mib: usize, kib: usize) -> Vec<(String, Workload)> {
    let content = workload::sample(mib << 20);
    let variant = |(scheme, proof)| {
        let shape = Shape {
            size: content.len(),
            segment_size: kib << 10,
            fraction: FRACTION,
            proof,
            certificates: 0,
            algorithm,
            scheme,
        };
        let paths = if proof == Proof::Full { ", full paths" } else { "" };
        match Workload::new(shape, &content) {
            Err(error) if error.fault() == Fault::Usage && scheme == Scheme::PerSegment => None,
            workload => Some((format!("{scheme}, {algorithm}{paths}"), workload.unwrap())),
        }
    };
    VARIANTS.into_iter().filter_map(variant).collect()
}

/// ed25519-dalek with kept keys and nothing around it, on the bytes that a per-segment workload signs.
struct Bare {
    key: SigningKey,
    all: Vec<Vec<u8>>,
    wanted: Vec<Vec<u8>>,
    signatures: Vec<ed25519_dalek::Signature>,
}

impl Bare {
    fn new(workload: &Workload) -> Self {
        let signed =
            |wire: &[u8]| Data::decode(wire.to_vec().into()).unwrap().signed_portion().into();
        let (key, mut packets) = (SigningKey::from_bytes(&[7; 32]), Packets::default());
        workload.produce(&mut packets).unwrap();
        let segments = 0..workload.manifest().segmentation().segments();
        let all = segments.map(|index| signed(packets.get(index))).collect();
        let wanted: Vec<Vec<u8>> = workload.wanted().iter().map(|wire| signed(wire)).collect();
        let signatures = wanted.iter().map(|message| key.sign(message)).collect();
        Self { key, all, wanted, signatures }
    }

    fn sign(&self) {
        self.all.iter().for_each(|message| _ = black_box(self.key.sign(message)));
    }

    fn verify(&self) {
        let public = self.key.verifying_key();
        for (message, signature) in self.wanted.iter().zip(&self.signatures) {
            public.verify(message, signature).unwrap();
        }
    }

    fn verify_batch(&self) {
        let messages: Vec<_> = self.wanted.iter().map(Vec::as_slice).collect();
        let keys = vec![self.key.verifying_key(); messages.len()];
        verify_batch(&messages, &self.signatures, &keys).unwrap();
    }
}
