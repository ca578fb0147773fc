//! A small NDN application: a service that signs its answers, and a caller that verifies two at once.

use std::time::{Duration, SystemTime};

use ndnseal_transfer::{Algorithm, App, Data, Interest, Name, Node, PrivateKey, Signer, Trust};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let key = PrivateKey::generate(Algorithm::Ed25519)?;
    let day = Duration::from_secs(86400);
    let signer = Signer::self_signed(key, &"/example".parse()?, SystemTime::now().into(), day)?;
    let trust = Trust::new([signer.certificate().clone()]);

    // With a forwarder of another process, each side would use `App::connect` instead.
    let node = Node::spawn(Default::default());
    let service = App::new(node.face(), trust.clone(), Default::default())?;
    let prefix: Name = "/example/shout".parse()?;
    let handler = move |interest| std::future::ready(shout(&interest, &signer));
    let _registration = service.serve(&prefix, handler).await?;

    let caller = App::new(node.face(), trust, Default::default())?;
    let call = |words| caller.fetch(Interest::builder(prefix.clone()).build_with_parameters(words));
    let (first, second) = tokio::try_join!(call(b"hello"), call(b"world"))?;
    let [first, second] = [&first, &second].map(|answer| answer.content().escape_ascii());
    println!("the service says {first} {second}");
    Ok(())
}

/// Answers an Interest with its parameters in capitals.
fn shout(interest: &Interest, signer: &Signer) -> Option<Data> {
    let capitals = interest.parameters().ok()??.to_ascii_uppercase();
    let answer = Data::builder(interest.name().clone()).content(&capitals);
    signer.sign_data(answer, SystemTime::now().into()).ok()
}
