//! Packs and chunk maps: their decoders, and the readers of a repository in which they are altered.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ndnseal_format::pack::{self, ChunkRef};
use ndnseal_packet::Name;
use ndnseal_proto::source::Source;
use ndnseal_security::Scheme;
use ndnseal_store::{Area, DiskStore, RepositorySource};
use ndnseal_transfer::{Client, ConsumerOptions, Memory, Progress, PublishOptions, Repository};
use tempfile::TempDir;

use crate::fixture::{ANCHOR, name, pattern, trust};
use crate::script::{Script, random_scripts};

/// The files of the publication. They take zstd, nothing, and byte planes.
fn files(first_len: usize) -> [Vec<u8>; 3] {
    let mut noise = vec![0; 66_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let numbers = noise.iter().take(33_000).flat_map(|&byte| [byte.reverse_bits(), 60 + byte % 3]);
    [pattern(first_len), noise.clone(), numbers.collect()]
}

/// A repository with one directory, and the intact bytes of its pack and of its version's file.
struct Stored {
    folder: TempDir,
    content: Vec<u8>,
    pack: (PathBuf, Vec<u8>),
    version: (PathBuf, Vec<u8>),
    map_start: usize,
}

thread_local! {
    static SMALL: Stored = store(66_000, &PublishOptions::default());
    /// It has so many segments that they are stored in groups.
    static GROUPED: Stored = {
        let mut options = PublishOptions::default();
        (options.sign.scheme, options.sign.segment_size) = (Scheme::Sha256Merkle, Some(256));
        store(920_000, &options)
    };
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    let stored = if script.below(8) == 7 { &GROUPED } else { &SMALL };
    match script.below(4) {
        0 => table(script.rest()),
        1 => stored.with(|stored| table(&script.alter(&stored.pack.1))),
        2 => stored.with(|stored| read(stored, &script.alter(&stored.pack.1), &stored.version.1)),
        _ => stored.with(|stored| {
            let (before, map) = stored.version.1.split_at(stored.map_start);
            // The sizes, the count of chunks and the start of the map's page.
            let (header, middle) = before.split_at(40);
            let header = if script.below(4) == 0 { script.alter(header) } else { header.into() };
            read(stored, &stored.pack.1, &[&header[..], middle, &script.alter(map)].concat());
        }),
    }
}

/// A table encodes back, and its chunks lie within their pack, as do those of any map.
fn table(bytes: &[u8]) {
    if let Some(Ok(chunk)) = bytes.first_chunk().map(ChunkRef::decode) {
        let mut encoded = Vec::new();
        chunk.encode(&mut encoded);
        assert!(bytes.starts_with(&encoded) && chunk.stored().end <= chunk.pack_len.into());
    }
    let Ok(chunks) = pack::decode_table(&[0; 32], bytes.len() as u32, bytes) else { return };
    assert!(bytes.ends_with(&pack::encode_table(&chunks)));
    for (_, chunk) in chunks {
        let stored = &bytes[chunk.offset as usize..][..chunk.stored_len as usize];
        let _ = pack::decode_chunk(stored, &mut vec![0; chunk.len as usize]);
    }
}

/// A client gets the signed bytes or an error, and `verify` notices any change.
fn read(stored: &Stored, pack: &[u8], version: &[u8]) {
    fs::write(&stored.pack.0, pack).unwrap();
    fs::write(&stored.version.0, version).unwrap();
    let is_intact = pack == stored.pack.1 && version == stored.version.1;
    let path = stored.folder.path().join("r");
    let repository = Repository::open(&path).unwrap();
    let report = |_: &_, outcome: Result<_, _>| assert_eq!(outcome.is_ok(), is_intact);
    repository.verify(&Name::root(), None, &Progress::default(), report).unwrap();

    // As a server reads it.
    let store = Arc::new(DiskStore::new(&path));
    let found = ndnseal_store::Repository::new(store.clone()).version(&name("/a/d"));
    if let Some(content) = found.ok().flatten().and_then(|version| version.content().ok()) {
        for range in stored.content.chunks(50_000).scan(0, next_range) {
            let mut bytes = vec![0; range.len()];
            let is_whole = content.read_at(range.start as u64, &mut bytes).unwrap();
            assert!(!is_intact || is_whole && bytes == stored.content[range]);
        }
        content.stored_chunks(0..u64::MAX).unwrap();
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let fetched = runtime.block_on(async {
        let mut options = ConsumerOptions::default();
        options.memory = Memory::temporary();
        options.timeout = Duration::from_millis(if is_intact { 60_000 } else { 20 });
        let source: Arc<dyn Source> = Arc::new(RepositorySource::new(store));
        let client = Client::from_sources([], [source], trust(), options)?;
        let mut fetched = Vec::<Bytes>::new();
        for file in ["0", "1", "2"] {
            fetched.push(client.read(&name("/a/d"), file).await?);
        }
        Ok::<_, ndnseal_transfer::Error>(fetched.concat())
    });
    assert!(fetched.map_or(!is_intact, |bytes| bytes == stored.content));
}

fn next_range(start: &mut usize, part: &[u8]) -> Option<std::ops::Range<usize>> {
    *start += part.len();
    Some(*start - part.len()..*start)
}

fn store(first_len: usize, options: &PublishOptions) -> Stored {
    let folder = tempfile::tempdir().unwrap();
    let (source, path) = (folder.path().join("d"), folder.path().join("r"));
    fs::create_dir(&source).unwrap();
    for (number, bytes) in files(first_len).iter().enumerate() {
        fs::write(source.join(number.to_string()), bytes).unwrap();
    }
    let repository = Repository::create(&path).unwrap();
    repository.sign(&[(source, name("/a/d/v=1"))], &ANCHOR, options).unwrap();
    let stored = ndnseal_store::Repository::new(Arc::new(DiskStore::new(&path)));
    let version = stored.version(&name("/a/d")).unwrap().unwrap();
    let file = |(area, id): (Area, _)| {
        let path = path.join(area.key(&id));
        (path.clone(), fs::read(path).unwrap())
    };
    Stored {
        content: files(first_len).concat(),
        pack: file(version.objects().unwrap()[0]),
        version: file((Area::Versions, version.id)),
        map_start: version.file.map_start() as usize,
        folder,
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let table = SMALL.with(|stored| stored.version.1[stored.map_start..].to_vec());
    let mut seeds = vec![[&[0, 0], &table[..]].concat(), vec![0, 1], vec![0, 2], vec![7, 3, 1]];
    seeds.extend(random_scripts(40, 40));
    seeds
}
