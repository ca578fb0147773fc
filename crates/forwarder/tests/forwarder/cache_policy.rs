//! How many Interests the content store answers, under scans and under Zipf's law.

use std::collections::VecDeque;

use crate::common::{Bench, data, interest};

/// Room for about 200 packets.
const CACHE_SIZE: usize = 200 * 1400;

struct Cache {
    bench: Bench,
    faces: [ndnseal_forwarder::FaceId; 4],
    nonce: u32,
}

impl Cache {
    fn new() -> Self {
        let (bench, faces) = Bench::new(|config| config.cache_size = CACHE_SIZE);
        Self { bench, faces, nonce: 0 }
    }

    fn hits(&mut self, uris: impl IntoIterator<Item = String>) -> usize {
        let [consumer, _, producer, dear] = self.faces;
        self.bench.close(dear);
        let mut hits = 0;
        for uri in uris {
            self.nonce += 1;
            if self.bench.reach(consumer, interest(&uri, self.nonce)) == [consumer] {
                hits += 1;
            } else {
                self.bench.send(producer, data(&uri));
            }
        }
        hits
    }

    fn fetch(&mut self, file: &str, segments: usize) -> usize {
        self.hits((0..segments).map(|index| format!("/p/{file}/v=1/seg={index}")))
    }
}

#[test]
fn a_file_five_times_the_cache_gets_hits_whatever_was_cached_before() {
    let mut cache = Cache::new();
    for file in ["first", "second"] {
        assert_eq!(cache.fetch(file, 1000), 0);
        for _ in 0..3 {
            assert!(cache.fetch(file, 1000) >= 170);
        }
    }
    cache.fetch("small", 150);
    assert_eq!(cache.fetch("small", 150), 150);
}

#[test]
fn zipf_workloads_do_no_worse_than_with_lru() {
    let names: [fn(usize) -> String; 3] = [
        |rank| format!("/p/one/v=1/seg={rank}"),
        |rank| format!("/p/{}/v=1/seg={}", rank % 20, rank / 20),
        |rank| format!("/p/{rank}/v=1/seg=0"),
    ];
    for (exponent, name) in [0.6, 0.9, 1.2].into_iter().flat_map(|s| names.map(|name| (s, name))) {
        let mut total = 0.0;
        let mut cumulative = Vec::new();
        for rank in 1..=2000 {
            total += f64::from(rank).powf(-exponent);
            cumulative.push(total);
        }
        let mut random = fastrand::Rng::with_seed(1);
        let draws = (0..8000).map(|_| random.f64() * total);
        let ranks: Vec<_> = draws.map(|at| cumulative.partition_point(|&sum| sum < at)).collect();

        let mut cache = Cache::new();
        let hits = cache.hits(ranks.iter().copied().map(name));
        let lru = lru_hits(&ranks, cache.bench.forwarder.status().cache.entries);
        println!("exponent {exponent}, names like {}: {hits} hits, LRU {lru}", name(21));
        assert!(hits >= lru);
    }
}

fn lru_hits(ranks: &[usize], capacity: usize) -> usize {
    let mut cached = VecDeque::new();
    let mut hits = 0;
    for rank in ranks {
        if let Some(index) = cached.iter().position(|other| *other == rank) {
            cached.remove(index);
            hits += 1;
        }
        cached.push_front(rank);
        cached.truncate(capacity);
    }
    hits
}
