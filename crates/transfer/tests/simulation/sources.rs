//! Sources that go dark and come back, and a client that is itself suspended.

use std::time::Duration;

use ndnseal_transfer::ConsumerOptions;
use tokio::time::{Instant, advance, sleep};

use crate::lab::{ROOT, Server, client, client_with, fetch, publish};
use crate::wire::{MS, Peer, Shape, Wire};

const SECOND: Duration = Duration::from_secs(1);

/// The Mbit/s of a fast and a slow source, from 2 to 3 s after the fast one's darkness.
async fn rate_after_darkness(peer: Peer, from: Duration, to: Duration) -> f64 {
    let server = Server::of_file(24 << 20).await;
    let fast = Wire::new(Shape { peer, ..Shape::new(40.0, 50) });
    let slow = Wire::new(Shape { peer, queue: 100 * MS, ..Shape::new(2.0, 50) });
    let client = client([server.face(&fast).await, server.face(&slow).await]);
    let fetch = tokio::spawn(fetch(client, "/lab/f"));
    if !from.is_zero() {
        sleep(from).await;
    }
    fast.set_dark(true);
    sleep(to - from).await;
    fast.set_dark(false);
    let outcome = fetch.await.unwrap().unwrap();
    let rate = outcome.goodput_between(to + 2 * SECOND, to + 3 * SECOND);
    println!("dark from {from:?} to {to:?} with {peer:?}: {outcome}; {rate:.1} afterwards");
    assert!(outcome.goodput_between(to - SECOND, to) > 0.5, "the slow source was held up");
    rate
}

#[tokio::test(start_paused = true)]
async fn a_source_that_was_dark_is_soon_back_at_its_speed() {
    for peer in [Peer::Ndnseal, Peer::Nfd] {
        assert!(rate_after_darkness(peer, SECOND, 3 * SECOND).await > 0.8 * 40.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_was_dead_at_the_start_is_used_once_it_answers() {
    assert!(rate_after_darkness(Peer::Ndnseal, Duration::ZERO, 20 * SECOND).await > 0.8 * 40.0);
}

#[tokio::test(start_paused = true)]
async fn a_fetch_is_soon_back_at_its_speed_when_an_overloaded_source_recovers() {
    for (pace, until) in [(100, 10), (100, 40), (700, 20), (700, 60), (3000, 30), (3000, 90)] {
        // From its 100th answer until the recovery, the source takes `pace` ms for each.
        let (began, mut count) = (Instant::now(), 0);
        let (mut idle_at, recovery) = (began, began + until * SECOND);
        let noise = publish("/lab/f", 8 << 20, &ROOT);
        let server = Server::tampering(noise, move |frame| {
            count += 1;
            let work = if count < 100 { Duration::ZERO } else { pace * MS };
            idle_at = (idle_at.max(Instant::now()) + work).min(recovery);
            Some((frame, idle_at.saturating_duration_since(Instant::now())))
        });
        let server = server.await;
        let face = server.face(&Wire::new(Shape::new(100.0, 10))).await;
        let mut options = ConsumerOptions::default();
        options.timeout = 100 * SECOND;
        fetch(client_with([face], options), "/lab/f").await.unwrap();
        println!("{pace} ms until {until} s: done {:?} later", recovery.elapsed());
        assert!(recovery.elapsed() < 15 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn time_spent_suspended_is_no_timeout() {
    let server = Server::of_file(4 << 20).await;
    let wire = Wire::new(Shape::new(10.0, 50));
    let fetch = tokio::spawn(fetch(client([server.face(&wire).await]), "/lab/f"));
    sleep(SECOND).await;
    // Nothing is on its way, so no answer excuses the time.
    wire.set_dark(true);
    sleep(SECOND).await;
    advance(3600 * SECOND).await;
    sleep(SECOND).await;
    wire.set_dark(false);
    fetch.await.unwrap().unwrap();
}
