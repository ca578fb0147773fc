//! A forwarding strategy of your own: round robin among the next hops that have not failed.
//!
//! To try it on a network, give the node listeners and routes instead of the two producers.

use std::error::Error;

use ndnseal_net::strategy::{Candidate, Choice, Health, Strategy};
use ndnseal_net::{Face, Node, NodeConfig};
use ndnseal_packet::{Data, Interest, Name, Packet};

#[derive(Debug, Default)]
struct RoundRobin {
    turn: usize,
}

impl Strategy for RoundRobin {
    fn name(&self) -> &str {
        "round-robin"
    }

    fn choose(&mut self, _: &Interest, candidates: &[Candidate], choice: &mut Choice) {
        self.turn = self.turn.wrapping_add(1);
        let rotation = candidates.iter().cycle().skip(self.turn % candidates.len());
        let next = rotation.take(candidates.len()).min_by_key(|hop| hop.health >= Health::Failed);
        choice.send(next.expect("there is always a candidate"));

        // Without probes, a failed next hop would have no chance to show that it is back.
        for hop in candidates.iter().filter(|hop| hop.is_probe_due) {
            choice.probe(hop);
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let prefix: Name = "/example".parse()?;
    let node = Node::spawn(NodeConfig::default());
    node.set_strategy(&prefix, Box::new(RoundRobin::default())).await?;
    for site in ["east", "west"] {
        let mut producer = node.face();
        producer.register(&prefix).await?;
        tokio::spawn(answer_with(site, producer));
    }

    let mut consumer = node.face();
    let mut sites = Vec::new();
    for segment in 0..4 {
        let answer =
            consumer.express(Interest::builder(prefix.with_segment(segment)).build()).await?;
        sites.push(String::from_utf8(answer.content().into())?);
    }
    println!("answered by {}", sites.join(", "));
    Ok(())
}

async fn answer_with(site: &str, mut face: Face) {
    let mut frames = Vec::new();
    loop {
        face.event(&mut frames).await;
        for frame in frames.drain(..) {
            if let Packet::Interest(interest) = frame.packet {
                face.send(Data::builder(interest.name().clone()).content(site.as_bytes()).digest());
            }
        }
    }
}
