//! A near cache that holds part of a file, with the producer 80 ms behind it.

use std::time::Duration;

use ndnseal_net::Node;

use crate::lab::{SEGMENT, Server, client, fetch, name};
use crate::wire::{Peer, Shape, Wire};

const SEGMENTS: u64 = 1536;

/// The time of a fetch when the cache holds `cached`, and the bytes that it took from upstream.
async fn fetch_behind_cache(peer: Peer, cached: Vec<u64>) -> (Duration, usize) {
    let server = Server::of_file(SEGMENTS as usize * SEGMENT).await;
    let wire = Wire::new(Shape { peer, ..Shape::new(50.0, 80) });
    let cache = server.cache(&wire).await;
    let count = cached.len();
    fill(&cache, cached).await;
    let before = wire.carried();
    let outcome = fetch(client([cache.face()]), "/lab/f").await.unwrap();
    println!("{count} cached behind {peer:?}: {outcome}");
    (outcome.elapsed(), wire.carried() - before)
}

async fn fill(cache: &Node, segments: Vec<u64>) {
    let client = client([cache.face()]);
    let manifest = client.open(&name("/lab/f")).await.unwrap();
    client.fetch(&manifest, segments, drop).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
}

fn at_random(share: f64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(2);
    (0..SEGMENTS).filter(|_| rng.f64() < share).collect()
}

/// Compares a fetch behind a partial cache with a cold one.
async fn costs_only_what_is_missing(peer: Peer, cached: Vec<u64>) {
    let missing = 1.0 - cached.len() as f64 / SEGMENTS as f64;
    let (cold_time, _) = fetch_behind_cache(peer, Vec::new()).await;
    let (time, upstream) = fetch_behind_cache(peer, cached).await;

    // A file of the missing part's size takes as long to open and to reach the link's speed.
    let wire_bytes = SEGMENTS as f64 * SEGMENT as f64 * 1.08;
    let needed = cold_time.as_secs_f64() - (1.0 - missing) * wire_bytes * 8.0 / 50e6;
    assert!(time <= cold_time.mul_f64(1.01), "{time:?} against {cold_time:?} cold");
    assert!(time.as_secs_f64() < needed * 1.2, "{time:?} where {needed} s would do");
    assert!((upstream as f64) < missing * wire_bytes * 1.1, "{upstream} bytes from upstream");
}

#[tokio::test(start_paused = true)]
async fn scattered_hits_only_help() {
    for share in [0.01, 0.4, 0.9] {
        costs_only_what_is_missing(Peer::Ndnseal, at_random(share)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_hit_or_many_behind_a_stock_forwarder_only_help() {
    costs_only_what_is_missing(Peer::Nfd, vec![5]).await;
    costs_only_what_is_missing(Peer::Nfd, at_random(0.4)).await;
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_runs_out_only_helps() {
    for peer in [Peer::Ndnseal, Peer::Nfd] {
        costs_only_what_is_missing(peer, (0..SEGMENTS / 2).collect()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn runs_of_hits_only_help() {
    let runs = (0..SEGMENTS).filter(|index| index % 250 >= 150).collect();
    costs_only_what_is_missing(Peer::Ndnseal, runs).await;
}
