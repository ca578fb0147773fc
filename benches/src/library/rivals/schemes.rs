//! Produce, consume and end to end on one thread: the code of `ndnseal bench`, beside bare Ed25519.

use std::cell::RefCell;
use std::hint::black_box;

use ed25519_dalek::{Signer, SigningKey, Verifier, verify_batch};
use ndnseal_bench::schemes::{Packets, Shape, Topology, Watch, Workload};
use ndnseal_bench::{Trial, machine, noise, timed};
use ndnseal_packet::Data;
use ndnseal_security::Algorithm::{self, Ed25519, MlDsaB44};
use ndnseal_security::{Fault, Proof, Scheme};

use crate::{Bench, Result};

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

pub(crate) fn compare(bench: &mut Bench) -> Result {
    machine::on_threads(1, || {
        WORKLOADS.into_iter().try_for_each(|(mib, kib)| measure(bench, mib, kib))
    })?
}

fn measure(bench: &mut Bench, mib: usize, kib: usize) -> Result {
    let workloads =
        [Ed25519, MlDsaB44].map(|algorithm| prepare(algorithm, bench.amount(mib << 20), kib));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let fetch = |workload| runtime.block_on(Topology::PLAIN.run(workload, Watch::Duration));
    let packets = RefCell::new(Packets::default());
    let bare = Bare::new(&workloads[0][0].1);

    let [produce, consume, end_to_end] = ["Produce, ms", "Consume, ms", "End to end, ms"];
    let mut trial = Trial::default();
    for (row, workload) in workloads.iter().flatten() {
        trial.add_short(row, produce, || workload.produce(&mut packets.borrow_mut()));
        trial.add_short(row, consume, || workload.consume());
        trial.add_short(row, end_to_end, || Ok(fetch(workload)?.fetch));
    }
    trial.add_short("bare ed25519-dalek", produce, || Ok(timed(|| bare.sign())));
    trial.add_short("bare ed25519-dalek", consume, || Ok(timed(|| bare.verify())));
    trial.add_short("bare ed25519-dalek, one batch", consume, || Ok(timed(|| bare.verify_batch())));
    let mut table = trial.table(bench.seconds(8), |times| times.least * 1e3)?;

    for (row, workload) in workloads.iter().flatten() {
        let run = fetch(workload)?;
        let segments = run.count("bytes_sent") + run.count("bytes_received");
        let total = run.count("total_bytes_sent") + run.count("total_bytes_received");
        let overhead = (segments - run.count("content_bytes")) / workload.wanted().len() as u64;
        table.set(row, "Overhead, bytes", overhead);
        table.set(row, "Opening, bytes", total - segments);
    }
    *bench.results.table(&format!("schemes-{mib}")) = table;
    Ok(())
}

/// Each variant that fits a packet, with its row's name.
fn prepare(algorithm: Algorithm, size: usize, kib: usize) -> Vec<(String, Workload)> {
    let content = noise(size);
    let variant = |(scheme, proof)| {
        let shape = Shape {
            size,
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
