//! A small NDN application: a service that signs its answers, and a caller that verifies one.

use std::time::{Duration, SystemTime};

use ndnseal_net::{Face, Node, NodeConfig};
use ndnseal_packet::{Data, Interest, Packet};
use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result {
    let key = PrivateKey::generate(Algorithm::Ed25519)?;
    let day = Duration::from_secs(86400);
    let signer = Signer::self_signed(key, &"/example".parse()?, SystemTime::now().into(), day)?;
    let trust = Trust::new([signer.certificate().clone()]);

    // With a forwarder of another process, each side would use `Face::connect` instead.
    let node = Node::spawn(NodeConfig::default());
    let mut service = node.face();
    service.register(&"/example/shout".parse()?).await?;
    tokio::spawn(serve(service, signer));

    let interest = Interest::builder("/example/shout".parse()?).build_with_parameters(b"hello");
    let answer = node.face().express(interest).await?;
    let answer = trust.verify_data(answer, &[], SystemTime::now().into())?;
    println!("the service says {}", answer.content().escape_ascii());
    Ok(())
}

/// Answers each Interest with its parameters in capitals.
async fn serve(mut face: Face, signer: Signer) -> Result {
    let mut frames = Vec::new();
    loop {
        face.event(&mut frames).await;
        for frame in frames.drain(..) {
            let Packet::Interest(interest) = frame.packet else { continue };
            let Ok(Some(words)) = interest.parameters() else { continue };
            let capitals = words.to_ascii_uppercase();
            let answer = Data::builder(interest.name().clone()).content(&capitals);
            if let Err(error) = face.try_send(signer.sign_data(answer, SystemTime::now().into())?) {
                eprintln!("{error}");
            }
        }
    }
}
