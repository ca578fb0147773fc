//! Publishes a file, fetches it through a forwarder, and then reads from the middle of it.

use std::time::{Duration, SystemTime};

use ndnseal_transfer::{Algorithm, Client, Node, PrivateKey, Producer, Publication, Signer, Trust};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let original = folder.path().join("numbers");
    std::fs::write(&original, (0..1_000_000).map(|n| format!("{n:07}\n")).collect::<String>())?;

    // The publisher signs once. The producer holds the file and its seal, and no key.
    let key = PrivateKey::generate(Algorithm::MlDsaB44)?;
    let day = Duration::from_secs(86400);
    let signer = Signer::self_signed(key, &"/example".parse()?, SystemTime::now().into(), day)?;
    let name = "/example/numbers".parse()?;
    let publication = Publication::sign(&original, &name, &signer, &Default::default())?;
    let node = Node::spawn(Default::default());
    tokio::spawn(Producer::new([publication])?.run(node.face(), |error| eprintln!("{error}")));

    // The consumer knows the name and the publisher's certificate.
    let trust = Trust::new([signer.certificate().clone()]);
    let client = Client::new([node.face()], trust, Default::default())?;
    let saved = client.download(&name, folder.path().join("copy"), ..).await?;
    println!("fetched {} bytes of {name}", saved.report.bytes);

    let start = 8 * 654_321;
    let line = client.read(&name, start..start + 7).await?;
    println!("line 654321 is {}", line.escape_ascii());
    Ok(())
}
