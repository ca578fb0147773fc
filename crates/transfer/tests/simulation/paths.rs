//! One client alone on a path that is lossy, shallow, long or slow.

use std::num::NonZeroU64;
use std::time::Duration;

use ndnseal_transfer::{Congestion, ConsumerOptions, Limit};

use crate::lab::{Server, client, client_with, fetch, fetch_over};
use crate::wire::{MS, Peer, Shape, Wire};

/// What headers alone add to the content on the wire, at most.
const HEADERS: f64 = 1.08;

#[tokio::test(start_paused = true)]
async fn a_clean_path_is_filled() {
    let (outcome, cost) = fetch_over(Shape::new(100.0, 50), 32 << 20).await;
    assert!(outcome.sustained_goodput() > 92.0 && cost < HEADERS);
    assert_eq!(outcome.stats.limit, Limit::Bandwidth);
}

#[tokio::test(start_paused = true)]
async fn random_loss_costs_little_more_than_what_is_lost() {
    for (loss, least) in [(0.001, 88.0), (0.01, 85.0), (0.05, 75.0)] {
        let (outcome, _) = fetch_over(Shape { loss, ..Shape::new(100.0, 50) }, 32 << 20).await;
        assert!(outcome.sustained_goodput() > least);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_stalls_to_repair_its_losses_is_kept_full() {
    let stream = Shape { is_stream: true, queue: 2000 * MS, ..Shape::new(100.0, 50) };
    for loss in [0.001, 0.01] {
        let (outcome, _) = fetch_over(Shape { loss, peer: Peer::Nfd, ..stream }, 32 << 20).await;
        assert!(outcome.sustained_goodput() > 88.0);
    }
}

#[tokio::test(start_paused = true)]
async fn late_packets_are_not_taken_for_congestion() {
    for rtt_ms in [2, 20, 50] {
        let shape = Shape { late: 0.01, queue: 50 * MS, ..Shape::new(50.0, rtt_ms) };
        assert!(fetch_over(shape, 16 << 20).await.0.sustained_goodput() > 42.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_shorter_than_two_segments_is_enough() {
    // The least rates are those of TCP CUBIC.
    for (queue_bytes, least) in [(15_000, 5.8), (8_000, 3.9)] {
        for rtt_ms in [20, 50] {
            let queue = Duration::from_secs_f64(f64::from(queue_bytes) * 8.0 / 10e6);
            let (outcome, _) =
                fetch_over(Shape { queue, ..Shape::new(10.0, rtt_ms) }, 4 << 20).await;
            assert!(outcome.goodput() > least);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_distant_path_carries_little_twice() {
    let slow =
        [200, 2000, 20_000].map(|ms| (Shape { queue: ms * MS, ..Shape::new(0.064, 100) }, 256));
    let distant = (Shape { queue: 500 * MS, ..Shape::new(10.0, 2500) }, 8192);
    for (shape, kib) in slow.into_iter().chain([distant]) {
        let (outcome, cost) = fetch_over(shape, kib << 10).await;
        assert!(cost < HEADERS * 1.05);
        assert!(outcome.stats.retransmissions * 20 < outcome.stats.segments_fetched);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_path_whose_queue_holds_two_segments_drops_little() {
    let len = 1 << 20;
    let server = Server::of_file(len).await;
    let wire = Wire::new(Shape { queue: 2000 * MS, ..Shape::new(0.064, 100) });
    fetch(client([server.face(&wire).await]), "/lab/f").await.unwrap();
    let sent = wire.offered() as f64 / len as f64;
    println!("{sent:.3} bytes sent for each");
    // Over other seeds it is between 1.04 and 1.07 times that.
    assert!(sent < HEADERS * 1.08);
}

#[tokio::test(start_paused = true)]
async fn loss_beyond_a_forwarder_that_suppresses_retransmissions_is_repaired_quickly() {
    let server = Server::of_file(16 << 20).await;
    let wire = Wire::new(Shape { loss: 0.01, peer: Peer::Ndnd, ..Shape::new(100.0, 20) });
    let cache = server.cache(&wire).await;
    let outcome = fetch(client([cache.face()]), "/lab/f").await.unwrap();
    println!("beyond ndnd: {outcome}");
    assert!(outcome.goodput() > 40.0);
}

#[tokio::test(start_paused = true)]
async fn heavy_loss_that_no_link_repairs_does_not_stop_a_fetch() {
    let shape = Shape { loss: 0.05, peer: Peer::Nfd, ..Shape::new(100.0, 50) };
    let (outcome, _) = fetch_over(shape, 8 << 20).await;
    assert!(outcome.goodput() > 3.0);
    assert_eq!(outcome.stats.limit, Limit::Loss);
}

#[tokio::test(start_paused = true)]
async fn a_narrow_path_that_no_link_repairs_is_not_flooded() {
    // A full queue cuts the tail off every segment, so all that it does carry is wasted.
    for (mbit, queue_ms) in [(0.5, 300), (2.0, 100), (10.0, 30)] {
        let shape = Shape { queue: queue_ms * MS, peer: Peer::Nfd, ..Shape::new(mbit, 50) };
        let (outcome, cost) = fetch_over(shape, (mbit * 2e6) as usize).await;
        assert!(outcome.goodput() > 0.65 * mbit && cost < 1.4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fetch_keeps_to_its_options_and_names_the_one_that_held_it_back() {
    let server = Server::of_file(4 << 20).await;
    let mut limited = ConsumerOptions::default();
    limited.rate_limit = NonZeroU64::new(500_000);
    let mut narrow = ConsumerOptions::default();
    narrow.window = 8;
    let mut cubic = ConsumerOptions::default();
    cubic.congestion = Congestion::Cubic;
    for (options, loss, mbit, limit) in [
        (limited, 0.0, 3.6..4.0, Limit::RateLimit),
        (narrow, 0.0, 9.0..10.5, Limit::Window),
        (cubic, 0.01, 2.0..30.0, Limit::Loss),
    ] {
        let wire = Wire::new(Shape { loss, peer: Peer::Nfd, ..Shape::new(100.0, 50) });
        let outcome =
            fetch(client_with([server.face(&wire).await], options), "/lab/f").await.unwrap();
        assert!(mbit.contains(&outcome.goodput()) && outcome.stats.limit == limit, "{outcome}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_below_a_segment_a_timeout_is_no_timeout() {
    let server = Server::of_file(32 << 10).await;
    let mut options = ConsumerOptions::default();
    options.rate_limit = NonZeroU64::new(100);
    let face = server.face(&Wire::new(Shape::new(10.0, 50))).await;
    let outcome = fetch(client_with([face], options), "/lab/f").await.unwrap();
    assert!(outcome.elapsed() > Duration::from_secs(240));
}

#[tokio::test(start_paused = true)]
#[ignore = "moves 1 GiB"]
async fn the_window_grows_to_fill_a_long_fat_path() {
    let shape = Shape { queue: 100 * MS, ..Shape::new(400.0, 300) };
    assert!(fetch_over(shape, 1 << 30).await.0.goodput() > 300.0);
}
