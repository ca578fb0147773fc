use super::*;

fn random(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The top `width` bytes of floats that lie in a bell around zero, as weights do.
fn weights(len: usize, width: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    let floats = std::iter::repeat_with(|| (rng.f32() + rng.f32() + rng.f32() - 1.5) / 10.0);
    floats.flat_map(|float| float.to_le_bytes().into_iter().skip(4 - width)).take(len).collect()
}

fn text(len: usize) -> Vec<u8> {
    let line = |number: u32| format!("{number} GET /page/{} 200\n", number * 7919 % 1000);
    (0..).flat_map(|number| line(number).into_bytes()).take(len).collect()
}

fn round_trip(chunk: &[u8]) -> Vec<u8> {
    let mut encoded = vec![9];
    encode(chunk, &mut encoded);
    assert_eq!(encoded.remove(0), 9);
    assert!(encoded.len() <= chunk.len() + 1);
    let mut decoded = vec![7; chunk.len()];
    decode(&encoded, &mut decoded).unwrap();
    assert!(decoded == chunk);
    encoded
}

#[test]
fn each_kind_of_data_gets_its_codec() {
    let len = 150_001;
    let mask = [1f32.to_le_bytes().repeat(300), vec![0; 2896]].concat().repeat(32);
    for (kind, chunk, codec, share) in [
        ("random", random(len, 1), RAW, 1.001),
        ("text", text(len), ZSTD, 0.25),
        ("zeros", vec![0; len], ZSTD, 0.001),
        ("a cycle", (0..len).map(|at| (at % 251) as u8).collect(), ZSTD, 0.01),
        ("repeated floats", mask, ZSTD, 0.01),
        ("partly text", [random(len, 2), text(len / 4)].concat(), ZSTD, 0.87),
        ("BF16", weights(len, 2), PLANES, 0.70),
        ("BF16 at an odd offset", weights(len, 2).split_off(1), PLANES, 0.70),
        ("F32", weights(len, 4), PLANES, 0.85),
    ] {
        let encoded = round_trip(&chunk);
        assert_eq!(encoded[0], codec, "{kind}");
        assert!((encoded.len() as f64) < share * chunk.len() as f64, "{kind}: {}", encoded.len());
    }
}

#[test]
fn every_length_comes_back() {
    for len in (0..10).chain(4094..4100).chain([8191, 8192, 8193, MAX_LEN]) {
        for chunk in [random(len, 1), text(len), weights(len, 2)] {
            round_trip(&chunk);
        }
    }
}

#[test]
fn a_chunk_decodes_only_to_its_own_length() {
    for chunk in [random(9000, 1), text(9000), weights(9000, 2)] {
        let encoded = round_trip(&chunk);
        for len in [0, 8999, 9001] {
            assert!(decode(&encoded, &mut vec![0; len]).is_err());
        }
        let (cut_short, extended) = (&encoded[..encoded.len() - 1], [&encoded[..], &[0]].concat());
        for damaged in [&[][..], &[3], cut_short, &extended] {
            assert!(decode(damaged, &mut [0; 9000]).is_err());
        }
    }
}

#[test]
fn an_insertion_changes_only_the_chunks_around_it() {
    fn chunks(mut content: &[u8]) -> Vec<&[u8]> {
        std::iter::from_fn(|| content.split_off(..cut(content)).filter(|chunk| !chunk.is_empty()))
            .collect()
    }
    let old = random(4 << 20, 3);
    let new = [&old[..1 << 20], b"inserted", &old[1 << 20..]].concat();
    let (old, new) = (chunks(&old), chunks(&new));
    let (_, whole) = old.split_last().unwrap();
    assert!(whole.iter().all(|chunk| (MIN_LEN..=MAX_LEN).contains(&chunk.len())));
    assert!((1..=2).contains(&new.iter().filter(|chunk| !old.contains(chunk)).count()));
}
