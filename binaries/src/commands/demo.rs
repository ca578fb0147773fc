//! `demo`: one file signed, served through a cache that lies, and fetched, all in one process.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ndnseal_net::{Face, Node, NodeConfig};
use ndnseal_packet::{Data, Frame, Name, Packet};
use ndnseal_security::{Algorithm, Fault, PrivateKey, Signer, Trust};
use ndnseal_transfer::{
    Client, ConsumerOptions, DownloadOptions, Order, Producer, Publication, PublishOptions,
};
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::{keys, runtime};

const SAMPLE_LEN: u64 = 64 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The file to move; it is only read [default: 64 MiB of sample data]
    file: Option<PathBuf>,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let folder = tempfile::tempdir()
        .map_err(|error| Failure::io("write in", &std::env::temp_dir(), error))?;
    let original = args.file.map_or_else(|| sample(folder.path()), Ok)?;
    if original.is_dir() {
        return Err(Failure::usage(format_args!(
            "{original:?} is a directory, and the demo moves one file; name a file"
        )));
    }
    let [identity, name] =
        ["/demo", "/demo/file"].map(|uri| uri.parse::<Name>().expect("the name is valid"));
    let key = PrivateKey::generate(Algorithm::default())?;
    let signer = Signer::self_signed(key, &identity, keys::now(), Duration::from_secs(86400))?;
    output.say(format_args!(
        "1. Made a key for {identity} ({}, {} back end).",
        signer.key().algorithm(),
        ndnseal_pq::backend()
    ))?;

    let mut options = PublishOptions::default();
    options.seal = Some(folder.path().join("seal"));
    let started = Instant::now();
    let bar = output.bar("signing", &options.progress);
    let publication = Publication::sign(&original, &name, &signer, &options)?;
    drop(bar);
    let signed = publication.seal().manifest();
    output.say(format_args!(
        "2. Signed {} once, in {:.0?}.",
        output::outline(&signed),
        started.elapsed()
    ))?;

    let victim = signed.name().segment(signed.segmentation().segments() / 2);
    output
        .say("3. Serving it, without the key, through a forwarder whose cache gets one bit of")?;
    output.say(format_args!("   {victim} wrong."))?;
    let copy = folder.path().join("copy");
    let started = Instant::now();
    let report = runtime::block_on(async {
        let node = Node::spawn(NodeConfig::default());
        let producer = Producer::new([publication])?;
        let mut face = node.face();
        face.register(signed.name().prefix()).await?;
        tokio::spawn(serve_with_forgery(producer, face, victim));

        let mut consumer = ConsumerOptions::default();
        consumer.memory = ndnseal_transfer::Memory::temporary();
        let trust = Trust::new([signer.certificate().clone()]);
        let client = Client::new([node.face()], trust, consumer)?;
        let mut options = DownloadOptions::default();
        options.order = Order::Random;
        let _bar = output.bar("fetching", &options.progress);
        Ok(client.download(&name, &copy, options).await?.report)
    })?;
    let elapsed = started.elapsed();
    let network = report.network;
    output.say(format_args!(
        "4. Fetched {} in random order in {elapsed:.0?}, verifying each on arrival.",
        output::count(network.segments_fetched, "segment")
    ))?;
    output.say(format_args!(
        "5. Refused {}, and got a genuine copy past the cache.",
        output::count(network.segments_rejected, "forged segment")
    ))?;

    let hashes = [hash(&original)?, hash(&copy)?];
    if hashes != [*signed.root(); 2] || network.segments_rejected == 0 {
        return Err(Failure::new(
            Fault::Verification,
            "the copy differs from the original, or the forgery went unnoticed; please report this",
        ));
    }
    let fields = json!({
        "segments_fetched": network.segments_fetched,
        "segments_rejected": network.segments_rejected,
        "retransmissions": network.retransmissions,
        "seconds": elapsed.as_secs_f64(),
    });
    output.summary(
        &output::describe(&signed, &fields),
        format_args!(
            "6. The copy and the original both have the signed root as their b3sum:\n   {}",
            hex::encode(signed.root())
        ),
    )
}

/// An honest producer, but that the packet named `victim` is damaged on its way to the forwarder.
async fn serve_with_forgery(mut producer: Producer, mut face: Face, victim: Name) {
    let mut frames = Vec::<Frame>::new();
    loop {
        face.event(&mut frames).await;
        producer.answer(&std::mem::take(&mut frames), |mut frame| {
            if let Packet::Data(data) = &mut frame.packet
                && *data.name() == victim
            {
                *data = flip_a_bit(data);
            }
            face.send(frame);
        });
        face.flush().await;
    }
}

/// In the content if there is any, else in the KeyLocator.
fn flip_a_bit(data: &Data) -> Data {
    let part = if data.content().is_empty() { data.signed_portion() } else { data.content() };
    let mut wire = data.wire().to_vec();
    wire[part.as_ptr_range().end.addr() - data.wire().as_ptr().addr() - 1] ^= 1;
    Data::decode(wire.into()).expect("no type or length was touched")
}

fn sample(folder: &Path) -> Result<PathBuf> {
    let path = folder.join("sample");
    let mut noise = io::BufReader::with_capacity(
        1 << 20,
        blake3::Hasher::new().finalize_xof().take(SAMPLE_LEN),
    );
    File::create(&path)
        .and_then(|mut file| io::copy(&mut noise, &mut file))
        .map_err(|error| Failure::io("write", &path, error))?;
    Ok(path)
}

fn hash(path: &Path) -> Result<[u8; 32]> {
    let mut hasher = blake3::Hasher::new();
    File::open(path)
        .and_then(|file| hasher.update_reader(file))
        .map_err(|error| Failure::io("read", path, error))?;
    Ok(hasher.finalize().into())
}
