//! Publishes a file, fetches it through a forwarder, and then reads from the middle of it.

use std::io::SeekFrom;
use std::time::{Duration, SystemTime};

use ndnseal_net::{Node, NodeConfig};
use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
use ndnseal_transfer::{Consumer, Producer, Publication};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let (original, copy) = (folder.path().join("numbers"), folder.path().join("copy"));
    std::fs::write(&original, (0..1_000_000).map(|n| format!("{n:07}\n")).collect::<String>())?;

    // The publisher signs once. The producer holds the file and its seal, and no key.
    let (key, day) = (PrivateKey::generate(Algorithm::MlDsaB44)?, Duration::from_secs(86400));
    let signer = Signer::self_signed(key, &"/example".parse()?, SystemTime::now().into(), day)?;
    let name = "/example/numbers".parse()?;
    let mut producer =
        Producer::new([Publication::sign(&original, &name, &signer, &Default::default())?])?;
    let node = Node::spawn(NodeConfig::default());
    let mut face = node.face();
    producer.register(&mut face).await?;
    tokio::spawn(async move { producer.serve(&mut face, |error| eprintln!("{error}")).await });

    // The consumer knows the name and the publisher's certificate.
    let trust = Trust::new([signer.certificate().clone()]);
    let mut consumer = Consumer::new([node.face()], trust, Default::default())?;
    let manifest = consumer.open(&name).await?;
    let report = consumer.download(&manifest, &copy, &Default::default()).await?;
    println!("fetched {} bytes of {}", report.bytes, manifest.name());

    let (mut reader, mut line) = (consumer.into_reader(&manifest, None)?, [0; 7]);
    reader.seek(SeekFrom::Start(8 * 654_321)).await?;
    reader.read_exact(&mut line).await?;
    println!("line 654321 is {}", line.escape_ascii());
    Ok(())
}
