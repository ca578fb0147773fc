//! `bundle IMAGE > BUNDLE`: the packets of an image that `ndnseal sign` has sealed, for the
//! verifier in `firmware/`.
//!
//! Each record follows its length in four big-endian bytes. The first holds the manifest, the
//! certificates and the cap pages, and each of the others one segment.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use ndnseal_packet::{Data, Interest, Name, Packet};
use ndnseal_transfer::{Producer, Publication, Seal};

fn main() -> Result<(), Box<dyn Error>> {
    let image = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: bundle IMAGE > BUNDLE")?);
    let seal = Seal::open(&Seal::path_for(&image)?)?;
    let (manifest, chain) = (seal.manifest(), seal.chain());
    let mut producer = Producer::new([Publication::open(&image, seal)?])?;

    let mut head = manifest.packet().wire().to_vec();
    // The device has its anchor already, and a second copy of the key would take up its heap.
    for certificate in chain.iter().filter(|certificate| !certificate.is_self_signed()) {
        head.extend_from_slice(certificate.packet().wire());
    }
    let (root, _) = manifest.packet().name().split_last().ok_or("the manifest has no name")?;
    for page in 1..=manifest.page_count() {
        head.extend_from_slice(ask(&mut producer, root.with_segment(page))?.wire());
    }
    let mut out = BufWriter::new(io::stdout().lock());
    put_record(&mut out, &head)?;
    for index in 0..manifest.segmentation().segments() {
        put_record(&mut out, ask(&mut producer, manifest.name().segment(index))?.wire())?;
    }
    Ok(out.flush()?)
}

fn ask(producer: &mut Producer, name: Name) -> Result<Data, String> {
    let mut answer = None;
    let interest = Interest::builder(name.clone()).build();
    producer.answer(&[interest.into()], |frame| answer = Some(frame.packet));
    match answer {
        Some(Packet::Data(data)) => Ok(data),
        _ => Err(format!("the image has changed at {name}; sign it again")),
    }
}

fn put_record(out: &mut impl Write, record: &[u8]) -> io::Result<()> {
    out.write_all(&(record.len() as u32).to_be_bytes())?;
    out.write_all(record)
}
