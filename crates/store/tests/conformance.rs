//! What every store must do. A new back end adds one test that calls `check_writable`, or
//! `check_reads` if it cannot be written.

use std::sync::LazyLock;
use std::{fs, thread};

use ndnseal_store::{Bytes, Caches, Condition, DiskStore, MemoryStore, Store, StoreError};
use pollster::block_on;

const KEY: &str = "objects/ab/large";
const LEN: u64 = 3_000_000;
const WRITERS: u8 = 4;
const ROUNDS: u8 = 10;

#[test]
fn memory() {
    check_writable(&MemoryStore::default());
}

#[test]
fn disk() {
    let folder = tempfile::tempdir().unwrap();
    check_writable(&DiskStore::new(folder.path().join("store")));
}

#[cfg(feature = "http")]
mod s3 {
    use ndnseal_store::Location;

    use super::*;

    /// A new prefix on the server that `.ci/with-s3` has started.
    fn store() -> std::sync::Arc<dyn Store> {
        let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
        let has_keys = std::env::var("AWS_ACCESS_KEY_ID").is_ok();
        assert!(endpoint.starts_with("http://127.0.0.1:") && has_keys, "run this in .ci/with-s3");
        let url = format!("s3://lab-data/tests/a +%é{}", fastrand::u64(..));
        Location::parse(url).unwrap().open(&Default::default()).unwrap()
    }

    #[test]
    #[ignore = "needs an S3 server"]
    fn bucket() {
        check_writable(&*store());
    }

    #[test]
    #[ignore = "needs an S3 server"]
    fn a_large_file_is_uploaded_in_parts() {
        let (store, folder) = (store(), tempfile::tempdir().unwrap());
        let (file, mut content) = (folder.path().join("large"), vec![0; (72 << 20) + 5]);
        blake3::Hasher::new().finalize_xof().fill(&mut content);
        fs::write(&file, &content).unwrap();
        block_on(store.put_files(&[(KEY.into(), file)])).unwrap();
        assert!(block_on(store.read(KEY, 0..u64::MAX)).unwrap() == content);
    }
}

#[cfg(feature = "http")]
mod http {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};
    use std::sync::mpsc;

    use ndnseal_store::{HttpStore, Url};

    use super::*;

    #[test]
    fn with_and_without_ranges() {
        for has_ranges in [true, false] {
            let (store, _) = served(has_ranges);
            block_on(check_reads(&store));
            assert_eq!(store.parallelism() > 1, has_ranges);
            assert!(matches!(block_on(store.delete(KEY)), Err(StoreError::ReadOnly(_))));
        }
    }

    #[test]
    fn many_small_reads_in_order_take_few_requests() {
        let (store, requests) = served(true);
        for start in (0..LEN).step_by(50_000) {
            block_on(store.read(KEY, start..start + 50_000)).unwrap();
        }
        assert!(requests.try_iter().count() <= 10);
    }

    #[test]
    fn an_unchanged_index_is_not_sent_again() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Url::parse(&format!("http://{}/r", listener.local_addr().unwrap())).unwrap();
        let contents = ["one", "one", "one", "two", "two"];
        thread::spawn(move || {
            for (mut stream, content) in listener.incoming().flatten().zip(contents) {
                let condition = format!("if-none-match: \"{content}\"");
                let is_known = head_of(&stream).contains(&condition);
                let (status, body) = if is_known { (304, "") } else { (200, content) };
                let head = format!("ETag: \"{content}\"\r\nContent-Length: 3\r\nConnection: close");
                write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\n\r\n{body}").unwrap();
            }
        });
        let store = HttpStore::new(url, &Default::default()).unwrap();
        for content in contents {
            assert_eq!(block_on(store.read("index", 0..100)).unwrap(), content);
        }
        assert_eq!(store.bytes_received(), Some(6));
    }

    /// A store that holds `content()`, and a message for each request that it makes.
    fn served(has_ranges: bool) -> (HttpStore, mpsc::Receiver<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Url::parse(&format!("http://{}/r", listener.local_addr().unwrap())).unwrap();
        let (log, requests) = mpsc::channel();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = log.send(());
                thread::spawn(move || answer(stream, has_ranges));
            }
        });
        (HttpStore::new(url, &Default::default()).unwrap(), requests)
    }

    fn head_of(stream: &TcpStream) -> Vec<String> {
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        lines.take_while(|line| !line.is_empty()).collect()
    }

    fn answer(mut stream: TcpStream, has_ranges: bool) {
        let head = head_of(&stream);
        let range = head.iter().find_map(|it| it.strip_prefix("range: bytes=")?.split_once('-'));
        let (first, last) = range.unwrap();
        let (first, last) = (first.parse::<u64>().unwrap(), (LEN - 1).min(last.parse().unwrap()));
        let (status, body) = if !head[0].contains(KEY) {
            ("404 Not Found".into(), Bytes::new())
        } else if !has_ranges {
            ("200 OK".into(), content())
        } else if first >= LEN {
            ("416 Range Not Satisfiable".into(), Bytes::new())
        } else {
            let status =
                format!("206 Partial Content\r\nContent-Range: bytes {first}-{last}/{LEN}");
            (status, content().slice(first as usize..=last as usize))
        };
        let len = body.len();
        let head =
            format!("HTTP/1.1 {status}\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n");
        let _ = stream.write_all(&[head.as_bytes(), &body].concat());
    }
}

fn content() -> Bytes {
    static CONTENT: LazyLock<Bytes> =
        LazyLock::new(|| (0..LEN).map(|at| (at % 251) as u8).collect());
    CONTENT.clone()
}

fn check_writable(store: &dyn Store) {
    block_on(async {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("large");
        fs::write(&file, content()).unwrap();
        assert!(store.is_vacant().await.unwrap());
        store.put_files(&[(KEY.into(), file)]).await.unwrap();
        assert!(!store.is_vacant().await.unwrap());
        check_reads(store).await;
        check_conditions(store).await;
        check_list_and_delete(store).await;
    });
    check_no_update_is_lost(store);
}

/// The store must hold `content()` under `KEY`.
async fn check_reads(store: &dyn Store) {
    let content = content();
    for range in [0..LEN, 7..8, 1000..200_000, 9..9, LEN - 5..LEN + 5, LEN..LEN + 1, 0..1 << 40] {
        let expected = content.slice(range.start as usize..range.end.min(LEN) as usize);
        assert!(store.read(KEY, range.clone()).await.unwrap() == expected, "{range:?}");
        assert!(store.read_ahead(KEY, range.clone(), 99).await.unwrap() == expected, "{range:?}");
        let mut buffer = vec![0; (range.end - range.start).min(2 * LEN) as usize];
        let read = store.read_into(KEY, range.start, &mut buffer).await.unwrap();
        assert!(buffer[..read] == expected, "{range:?}");

        let mut reader = store.reader(KEY, range.clone(), Caches::Allowed);
        for piece in expected.chunks(70_001) {
            assert!(reader.read(70_001).await.unwrap() == piece, "{range:?}");
        }
        assert!(reader.read(1).await.unwrap().is_empty(), "{range:?}");
    }
    assert!(store.reader(KEY, 0..u64::MAX, Caches::Allowed).read(9).await.unwrap() == content[..9]);
    // In small pieces that overlap, as a server reads. A remote store then reads ahead.
    for start in (0..LEN).step_by(100_000) {
        let expected = content.slice(start as usize..LEN.min(start + 130_000) as usize);
        assert!(store.read(KEY, start..start + 130_000).await.unwrap() == expected, "{start}");
    }
    assert!(store.read(KEY, 2 * LEN..3 * LEN).await.unwrap().is_empty());
    for absent in ["objects/ab/absent", "absent/ab/absent"] {
        assert!(matches!(store.read(absent, 0..0).await, Err(StoreError::Missing(_))));
        let error = store.read(absent, 0..1).await.unwrap_err();
        assert!(matches!(&error, StoreError::Missing(it) if *it == store.describe(absent)));
        let outcome = store.reader(absent, 0..1, Caches::Allowed).read(1).await;
        assert!(matches!(outcome, Err(StoreError::Missing(_))));
    }
}

async fn check_conditions(store: &dyn Store) {
    let holds = |text: &'static str| Condition::Holds(text.into());
    for (text, when, expected) in [
        ("never", holds(""), None),
        ("one", Condition::Absent, Some("one")),
        ("never", Condition::Absent, Some("one")),
        ("never", holds("on"), Some("one")),
        ("two", holds("one"), Some("two")),
        ("", Condition::Always, Some("")),
        ("never", Condition::Absent, Some("")),
    ] {
        match store.put("index", text.into(), when).await {
            Ok(()) => assert_ne!(text, "never"),
            Err(error) => assert!(text == "never" && matches!(error, StoreError::Conflict(_))),
        }
        assert_eq!(store.read("index", 0..100).await.ok(), expected.map(Bytes::from));
    }
}

async fn check_list_and_delete(store: &dyn Store) {
    for key in ["nodes/aa/1", "nodes/bb/22", "nodes2/cc/3"] {
        store.put(key, key.into(), Condition::Always).await.unwrap();
    }
    let mut listed = store.list("nodes").await.unwrap();
    listed.sort();
    assert_eq!(listed, [("nodes/aa/1".into(), 10), ("nodes/bb/22".into(), 11)]);
    assert_eq!(store.list("absent").await.unwrap(), []);

    for _ in 0..2 {
        store.delete("nodes/aa/1").await.unwrap();
        assert_eq!(store.list("nodes").await.unwrap(), listed[1..]);
    }
    assert!(matches!(store.read("nodes/aa/1", 0..1).await, Err(StoreError::Missing(_))));
}

/// Writers add to one counter with no lock.
fn check_no_update_is_lost(store: &dyn Store) {
    block_on(store.put("index", vec![0].into(), Condition::Always)).unwrap();
    race(async || {
        loop {
            let old = store.read("index", 0..1).await.unwrap();
            match store.put("index", vec![old[0] + 1].into(), Condition::Holds(old)).await {
                Err(StoreError::Conflict(_)) => {}
                outcome => return outcome.unwrap(),
            }
        }
    });
    assert_eq!(block_on(store.read("index", 0..1)).unwrap()[0], WRITERS * ROUNDS);
}

fn race(round: impl AsyncFn() + Sync) {
    thread::scope(|scope| {
        for _ in 0..WRITERS {
            scope.spawn(|| (0..ROUNDS).for_each(|_| block_on(round())));
        }
    });
}
