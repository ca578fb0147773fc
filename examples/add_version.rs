//! Adds a version to a running producer, and retires the one before.

use std::time::{Duration, SystemTime};

use ndnseal_transfer::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let key = PrivateKey::generate(Algorithm::MlDsaB44)?;
    let day = Duration::from_secs(86400);
    let signer = Signer::self_signed(key, &"/example".parse()?, SystemTime::now().into(), day)?;

    // The producer starts with nothing, and waits.
    let node = Node::spawn(NodeConfig::default());
    let producer = Producer::default();
    let handle = producer.handle();
    tokio::spawn(producer.run(node.face(), |error| eprintln!("no longer serving: {error}")));

    let trust = Trust::new([signer.certificate().clone()]);
    let client = Client::new([node.face()], trust, Default::default())?;
    let name: Name = "/example/forecast".parse()?;
    let mut previous = None;
    for (version, text) in [(1, "rain"), (2, "sunshine")] {
        let versioned = name.with_version(version);
        let forecast =
            Publication::sign_bytes(text.into(), &versioned, &signer, &Default::default())?;
        let added = forecast.seal().manifest();
        handle.add(forecast).await?;
        if let Some(old) = previous.replace(added) {
            handle.remove(old.name()).await?;
        }

        // Whoever asks for the bare name finds the newest version.
        let found = client.open(&name).await?;
        println!("{name} is now {}: {:?}", found.name(), client.read(&found, ..).await?);
    }
    Ok(())
}
