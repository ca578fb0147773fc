//! Choosing a chunk's codec from a sample of its bytes, and applying it.

use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, CParameter, ParamSwitch, compress_bound};

use super::planes::{self, WIDTH};
use super::{PLANES, RAW, ZSTD, encode_raw, first_bytes};

/// zstd's default, which `rsync -z` uses too.
const LEVEL: i32 = 3;
/// So low a level skips nearly all positions in its search for matches. In planes of weights a match
/// costs more than the bytes that it replaces.
const ENTROPY_ONLY_LEVEL: i32 = -100_000;

/// The sample is this many windows, spread evenly, of so many bytes each.
const WINDOWS: usize = 16;
const WINDOW_LEN: usize = 512;
/// Shorter chunks are just tried: counting 256 values needs more bytes.
const MIN_SAMPLED_LEN: usize = 4096;

/// Planes must promise to save this share of a chunk beyond what its bytes' frequencies save.
const MIN_PLANES_GAIN: f64 = 0.02;
/// A chunk whose sample keeps more than this share of its size is not worth the time.
const INCOMPRESSIBLE: f64 = 0.98;

/// Appends `chunk` in the codec that suits it, which takes at most one byte more than its length.
pub fn encode(chunk: &[u8], out: &mut Vec<u8>) {
    thread_local!(static ENCODER: RefCell<Encoder> = RefCell::new(Encoder::new()));
    ENCODER.with_borrow_mut(|encoder| encoder.encode(chunk, out));
}

struct Encoder {
    general: CCtx<'static>,
    entropy_only: CCtx<'static>,
    sample: Vec<u8>,
    planes: Vec<u8>,
    frame: Vec<u8>,
}

impl Encoder {
    fn new() -> Self {
        let context = |parameters: &[CParameter]| {
            let mut context = CCtx::create();
            for &parameter in parameters {
                context.set_parameter(parameter).expect("zstd knows the parameter");
            }
            context
        };
        Self {
            general: context(&[CParameter::CompressionLevel(LEVEL)]),
            entropy_only: context(&[
                CParameter::CompressionLevel(ENTROPY_ONLY_LEVEL),
                CParameter::LiteralCompressionMode(ParamSwitch::Enable),
            ]),
            sample: Vec::new(),
            planes: Vec::new(),
            frame: Vec::new(),
        }
    }

    fn encode(&mut self, chunk: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        let codec = self.choose(chunk);
        out.push(codec);
        if codec == ZSTD {
            out.extend_from_slice(compress(&mut self.general, chunk, &mut self.frame));
        } else if codec == PLANES {
            let planes = first_bytes(&mut self.planes, chunk.len());
            planes::split(chunk, planes);
            // A frame for each plane gives each a code of its own.
            let (first, last) = planes.split_at((WIDTH - 1) * (chunk.len() / WIDTH));
            for plane in first.chunks(chunk.len() / WIDTH).chain([last]) {
                out.extend_from_slice(compress(&mut self.entropy_only, plane, &mut self.frame));
            }
        }
        if codec == RAW || out.len() - start > chunk.len() {
            out.truncate(start);
            encode_raw(chunk, out);
        }
    }

    fn choose(&mut self, chunk: &[u8]) -> u8 {
        if chunk.len() < MIN_SAMPLED_LEN {
            return ZSTD;
        }
        self.sample.clear();
        let stride = (chunk.len() / WINDOWS / WIDTH * WIDTH).max(WINDOW_LEN);
        for stretch in chunk.chunks_exact(stride) {
            self.sample.extend_from_slice(&stretch[..WINDOW_LEN]);
        }
        let (as_bytes, as_planes) = entropies(&self.sample);
        let has_planes = as_planes + MIN_PLANES_GAIN < as_bytes;
        if !has_planes && as_bytes < INCOMPRESSIBLE {
            return ZSTD;
        }
        // Frequencies do not show repeats, which only a trial finds.
        let trial = compress(&mut self.general, &self.sample, &mut self.frame);
        let as_zstd = trial.len() as f64 / self.sample.len() as f64;
        if has_planes && as_planes < as_zstd {
            PLANES
        } else if as_zstd < INCOMPRESSIBLE {
            ZSTD
        } else {
            RAW
        }
    }
}

fn compress<'a>(context: &mut CCtx, bytes: &[u8], frame: &'a mut Vec<u8>) -> &'a [u8] {
    frame.clear();
    frame.reserve(compress_bound(bytes.len()));
    context.compress2(frame, bytes).expect("the frame has room for the worst case");
    frame
}

/// The share of `sample` that entropy coding would leave: with one code, and with one for each plane.
fn entropies(sample: &[u8]) -> (f64, f64) {
    let mut counts = [[0u32; 256]; WIDTH];
    for word in sample.as_chunks::<WIDTH>().0 {
        for (plane, &byte) in counts.iter_mut().zip(word) {
            plane[usize::from(byte)] += 1;
        }
    }
    let together = std::array::from_fn(|value| counts.iter().map(|plane| plane[value]).sum());
    (entropy(&together), counts.iter().map(entropy).sum::<f64>() / WIDTH as f64)
}

/// In bytes for each byte. Miller and Madow's term keeps a small sample from looking compressible.
fn entropy(counts: &[u32; 256]) -> f64 {
    let total = f64::from(counts.iter().sum::<u32>());
    let seen = counts.iter().filter(|&&count| count > 0).map(|&count| f64::from(count));
    let nats: f64 = seen.map(|count| count * (total / count).ln() + 0.5).sum();
    // A Huffman code is at least one bit long.
    ((nats - 0.5) / total / 256f64.ln()).max(1.0 / 8.0)
}
