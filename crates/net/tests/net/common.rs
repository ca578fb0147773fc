//! A producer of `/p` for the tests to fetch from.

use ndnseal_net::Face;
use ndnseal_packet::{Data, Name, Packet};

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

pub(crate) fn answer(name: &Name) -> Data {
    let content = name.value().repeat(8000 / name.value().len());
    Data::builder(name.clone()).content(&content).digest()
}

pub(crate) async fn produce(mut face: Face) {
    face.register(&name("/p")).await.unwrap();
    tokio::spawn(async move {
        let mut frames = Vec::new();
        loop {
            face.event(&mut frames).await;
            for frame in frames.drain(..) {
                let Packet::Interest(interest) = frame.packet else { panic!("{frame:?}") };
                face.send(answer(interest.name()));
            }
            face.flush().await;
        }
    });
}
