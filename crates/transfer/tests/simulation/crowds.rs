//! Clients that share a bottleneck, with each other and with TCP.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::lab::{ROOT, Server, client, fetch, publish};
use crate::tcp::cubic_flow;
use crate::wire::{MS, Shape, Wire};

/// The least time that Linux's CUBIC took for so many clients, over the content's time alone.
fn tcp_overhead(clients: usize) -> f64 {
    if clients <= 20 { 1.06 } else { 1.27 }
}

#[derive(Clone, Copy, Debug)]
enum Route {
    Direct,
    ThroughOneForwarder,
}

/// Each client fetches a file of its own. All must finish within 1.3 times TCP's time.
async fn crowd(clients: usize, mbit: f64, len: usize, route: Route) {
    let names: Vec<_> = (0..clients).map(|number| format!("/lab/f{number}")).collect();
    let server = Server::of(names.iter().map(|name| publish(name, len, &ROOT))).await;
    for queue in [50 * MS, 500 * MS] {
        let wire = Wire::new(Shape { queue, ..Shape::new(mbit, 50) });
        let cache = server.cache(&wire).await;
        let start = Instant::now();
        let mut fetches = JoinSet::new();
        for name in names.clone() {
            let face = match route {
                Route::Direct => server.face(&wire).await,
                Route::ThroughOneForwarder => cache.face(),
            };
            fetches.spawn(async move { fetch(client([face]), &name).await });
            sleep(2 * MS).await;
        }
        let outcomes = fetches.join_all().await;
        let stalls = outcomes.into_iter().map(|outcome| outcome.unwrap().longest_stall());
        let stall = stalls.max().unwrap();
        let tcp = (clients * len * 8) as f64 / (mbit * 1e6) * tcp_overhead(clients);
        let ratio = start.elapsed().as_secs_f64() / tcp;
        let cost = wire.carried() as f64 / (clients * len) as f64;
        println!(
            "{clients} {route:?}, queue {queue:?}: longest stall {stall:.1?}, {ratio:.2} of TCP's time, {cost:.2} bytes on the wire for each"
        );
        assert!(ratio < 1.3);
    }
}

#[tokio::test(start_paused = true)]
async fn twenty_clients_share_two_megabits() {
    crowd(20, 2.0, 256 << 10, Route::Direct).await;
}

#[tokio::test(start_paused = true)]
async fn twenty_clients_share_two_megabits_behind_a_forwarder() {
    crowd(20, 2.0, 256 << 10, Route::ThroughOneForwarder).await;
}

#[tokio::test(start_paused = true)]
async fn two_hundred_clients_share_ten_megabits() {
    crowd(200, 10.0, 192 << 10, Route::Direct).await;
}

#[tokio::test(start_paused = true)]
async fn two_hundred_clients_share_ten_megabits_behind_a_forwarder() {
    crowd(200, 10.0, 192 << 10, Route::ThroughOneForwarder).await;
}

async fn beside_cubic(mbit: f64, rtt_ms: u32) {
    let duration = Duration::from_secs(30);
    let server = Server::of_file((mbit * 1e6 / 8.0 * 0.8) as usize * 30).await;
    let wire = Wire::new(Shape::new(mbit, rtt_ms));
    let tcp = tokio::spawn(cubic_flow(wire.clone(), duration));
    let outcome = fetch(client([server.face(&wire).await]), "/lab/f").await.unwrap();
    let ours = outcome.goodput_between(Duration::ZERO, duration) / mbit;
    let theirs = tcp.await.unwrap() / mbit;
    println!("{mbit} Mbit/s, {rtt_ms} ms: {ours:.2} of the link for us, {theirs:.2} for CUBIC");
    assert!(ours > 0.25 && theirs > 0.25 && outcome.elapsed() > duration);
}

#[tokio::test(start_paused = true)]
async fn a_cubic_flow_and_a_fetch_each_get_a_quarter() {
    beside_cubic(10.0, 50).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "moves 360 MB"]
async fn a_cubic_flow_and_a_fetch_each_get_a_quarter_of_faster_links() {
    for (mbit, rtt_ms) in [(20.0, 100), (50.0, 20), (50.0, 50)] {
        beside_cubic(mbit, rtt_ms).await;
    }
}
