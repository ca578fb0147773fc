//! Content-defined chunks, and how each is compressed. Packs store them, and runs carry them.
//!
//! An encoded chunk is one byte that names its codec, and then the payload. It does not state its
//! length: the caller knows that, so no input can make the decoder allocate more.
//!
//! ```
//! use ndnseal_format::chunk;
//!
//! let content = "a line of a log\n".repeat(10_000).into_bytes();
//! let first = &content[..chunk::cut(&content)];
//! let mut encoded = Vec::new();
//! chunk::encode(first, &mut encoded);
//! assert!(encoded.len() < 100);
//!
//! let mut decoded = vec![0; first.len()];
//! chunk::decode(&encoded, &mut decoded)?;
//! assert_eq!(decoded, first);
//! # Ok::<(), ndnseal_format::Error>(())
//! ```

#[cfg(not(target_family = "wasm"))]
mod encoder;
mod planes;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

#[cfg(not(target_family = "wasm"))]
pub use encoder::encode;
use fastcdc::v2020::FastCDC;

use crate::Error;

/// The shortest chunk, but for the last of some content.
pub const MIN_LEN: usize = 64 << 10;
/// The longest chunk.
pub const MAX_LEN: usize = 512 << 10;
/// This gives a mean of about 170 KiB. Text compresses worse in smaller chunks, and an edit costs
/// more in larger ones.
const NORMAL_LEN: usize = 128 << 10;

const RAW: u8 = 0;
const ZSTD: u8 = 1;
const PLANES: u8 = 2;

/// The length of the first chunk of `content`, which is at least [`MAX_LEN`] bytes or all that remains.
pub fn cut(content: &[u8]) -> usize {
    FastCDC::new(content, MIN_LEN, NORMAL_LEN, MAX_LEN).cut(0, content.len()).1
}

/// Appends `chunk` without compressing it, as ciphertext must be.
pub fn encode_raw(chunk: &[u8], out: &mut Vec<u8>) {
    out.push(RAW);
    out.extend_from_slice(chunk);
}

/// Fills `chunk` from `encoded`, which must hold exactly so many bytes and be at most one longer.
pub fn decode(encoded: &[u8], chunk: &mut [u8]) -> Result<(), Error> {
    thread_local!(static PLANES_BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    match encoded.split_first() {
        Some((&RAW, payload)) if payload.len() == chunk.len() => {
            chunk.copy_from_slice(payload);
            Ok(())
        }
        Some((&ZSTD, payload)) if payload.len() <= chunk.len() => decompress(payload, chunk),
        Some((&PLANES, payload)) if payload.len() <= chunk.len() => {
            PLANES_BUFFER.with_borrow_mut(|buffer| {
                let planes = first_bytes(buffer, chunk.len());
                decompress(payload, planes)?;
                planes::join(planes, chunk);
                Ok(())
            })
        }
        _ => Err(Error::Damaged),
    }
}

/// The first `len` bytes of a buffer that only grows, so that it is zeroed only once.
fn first_bytes(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    buffer.resize(len.max(buffer.len()), 0);
    &mut buffer[..len]
}

#[cfg(not(target_family = "wasm"))]
fn decompress(frames: &[u8], out: &mut [u8]) -> Result<(), Error> {
    use zstd::zstd_safe::DCtx;
    thread_local!(static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create()));
    let len = CONTEXT.with_borrow_mut(|context| context.decompress(out, frames));
    if len == Ok(out.len()) { Ok(()) } else { Err(Error::Damaged) }
}

#[cfg(target_family = "wasm")]
fn decompress(frames: &[u8], out: &mut [u8]) -> Result<(), Error> {
    let mut decoder = ruzstd::decoding::FrameDecoder::new();
    // This decoder allocates the window that a frame states.
    decoder.set_max_window_size(MAX_LEN as u64);
    let len = decoder.decode_all(frames, out).ok();
    if len == Some(out.len()) { Ok(()) } else { Err(Error::Damaged) }
}
