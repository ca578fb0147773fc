//! A consumer whose forwarder has two routes to the producer, each through another forwarder.

use std::time::Duration;

use ndnseal_net::{Node, NodeConfig};
use tokio::time::sleep;

use crate::lab::{Outcome, Server, client, fetch, name};
use crate::wire::{MS, Shape, Wire};

struct Diamond {
    _server: Server,
    _middles: Vec<Node>,
    edge: Node,
    /// For each route, the wire to its middle forwarder and the wire beyond.
    wires: Vec<[Wire; 2]>,
}

impl Diamond {
    /// Each route has the shape of its first hop, and a cost.
    async fn new(len: usize, routes: &[(Shape, u64)]) -> Self {
        let server = Server::of_file(len).await;
        let edge = Node::spawn(NodeConfig::default());
        let (mut middles, mut wires) = (Vec::new(), Vec::new());
        for &(shape, cost) in routes {
            let hops = [Wire::new(shape), Wire::new(Shape::new(1000.0, 4))];
            let middle = server.cache(&hops[1]).await;
            let (near, far) = hops[0].connect();
            middle.attach(far).await.unwrap();
            let face = edge.attach(near).await.unwrap();
            edge.add_face_route(&name("/lab"), face, cost).await.unwrap();
            middles.push(middle);
            wires.push(hops);
        }
        Self { _server: server, _middles: middles, edge, wires }
    }

    async fn fetch(&self) -> Outcome {
        let outcome = fetch(client([self.edge.face()]), "/lab/f").await.unwrap();
        let carried: Vec<_> = (0..self.wires.len()).map(|route| self.carried(route)).collect();
        println!("{outcome}; longest stall {:?}; carried {carried:?}", outcome.longest_stall());
        outcome
    }

    fn carried(&self, route: usize) -> usize {
        self.wires[route][0].carried()
    }
}

fn link(mbit: f64, rtt_ms: u32) -> Shape {
    Shape { queue: 50 * MS, ..Shape::new(mbit, rtt_ms) }
}

#[tokio::test(start_paused = true)]
async fn a_cut_at_either_hop_stalls_a_fetch_briefly_and_the_mended_route_is_used_again() {
    const LEN: usize = 8 << 20;
    for (hop, spare_cost) in [(0, 10), (1, 10), (1, 0)] {
        let shape = link(8.0, 20);
        let diamond = Diamond::new(LEN, &[(shape, 0), (shape, spare_cost)]).await;
        let fault = async {
            sleep(Duration::from_secs(1)).await;
            diamond.wires[0][hop].set_dark(true);
            sleep(Duration::from_secs(3)).await;
            diamond.wires[0][hop].set_dark(false);
            diamond.carried(0)
        };
        let (outcome, before_mending) = tokio::join!(diamond.fetch(), fault);
        assert!(outcome.longest_stall() < Duration::from_secs(1));
        // The spare can carry 3 MB meanwhile, and how soon a fetch fills it varies from run to run.
        assert!(diamond.carried(1) > 1 << 20 && diamond.carried(0) > before_mending + (1 << 19));
        assert!(diamond.carried(0) + diamond.carried(1) < LEN * 5 / 4);
    }
}

#[tokio::test(start_paused = true)]
async fn routes_of_equal_cost_add_up_and_a_dearer_one_is_left_alone() {
    for (first, second, cost, mbit) in [
        (link(20.0, 20), link(20.0, 20), 1, 17.0..19.0),
        (link(20.0, 20), link(20.0, 20), 0, 34.0..38.0),
        (link(10.0, 20), link(40.0, 20), 0, 42.0..48.0),
        (link(20.0, 10), link(20.0, 80), 0, 21.0..38.0),
    ] {
        let diamond = Diamond::new(16 << 20, &[(first, 0), (second, cost)]).await;
        let outcome = diamond.fetch().await;
        assert!(mbit.contains(&outcome.sustained_goodput()));
        assert!(diamond.carried(0) + diamond.carried(1) < 18 << 20);
        assert!(cost == 0 || diamond.carried(1) < 20_000);
    }
}
