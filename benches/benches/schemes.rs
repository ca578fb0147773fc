//! Produce, consume and end to end on one thread: the code of `ndnseal bench`, beside bare Ed25519.
//!
//!     cargo bench -p ndnseal-benches --features merkle --bench schemes
//!
//! The argument `-- tables` matches no Criterion benchmark, and so gives the tables alone.

mod harness;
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
use ndnseal_security::{Fault, Proof, Scheme, SignOptions};
use workload::{Packets, Workload};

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
    let packets = RefCell::new(Packets::default());
    let bare = Bare::new(&workloads[0][0].1);

    let (mut table, [produce, consume, end_to_end]) = (Table::new(&name), COLUMNS);
    for (row, workload) in workloads.iter().flatten() {
        table.add(row, produce, || workload.produce(&mut packets.borrow_mut()).unwrap());
        table.add(row, consume, || workload.consume().unwrap());
        table.add(row, end_to_end, || runtime.block_on(workload.end_to_end()).unwrap().0);
    }
    table.add("bare ed25519-dalek", produce, || timed(|| bare.sign()));
    table.add("bare ed25519-dalek", consume, || timed(|| bare.verify()));
    table.add("bare ed25519-dalek, one batch", consume, || timed(|| bare.verify_batch()));
    table.run(Duration::from_secs(8), |_, seconds| seconds * 1e3);

    for (row, workload) in workloads.iter().flatten() {
        let (_, network) = runtime.block_on(workload.end_to_end()).unwrap();
        let each = (network.bytes_sent + network.bytes_received) / network.segments_fetched;
        let overhead = each - (kib << 10) as u64;
        println!("{row:<48}  {overhead} bytes on the wire beside each segment");
        record::row(&name, row, [("Overhead, bytes", overhead as f64)]);
    }
}

/// Each variant that fits a packet, with its row's name.
fn prepare(algorithm: Algorithm, mib: usize, kib: usize) -> Vec<(String, Workload)> {
    let content = workload::sample(mib << 20);
    let variant = |(scheme, proof)| {
        let mut options = SignOptions::default();
        (options.scheme, options.proof, options.segment_size) = (scheme, proof, Some(kib << 10));
        let paths = if proof == Proof::Full { ", full paths" } else { "" };
        match Workload::new(content.clone(), algorithm, options, FRACTION) {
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
