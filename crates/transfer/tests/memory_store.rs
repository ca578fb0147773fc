//! A repository that is on no disk.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ndnseal_security::Scheme;
use ndnseal_transfer::*;

/// A client of a server of `repository`.
async fn serve(repository: &Repository, trust: &Trust) -> (Client, Node) {
    let node = Node::spawn(NodeConfig::default());
    let mut server = Server::start(repository.clone(), node.face()).await.unwrap();
    tokio::spawn(async move {
        loop {
            server.serve().await;
        }
    });
    let mut options = ConsumerOptions::default();
    options.memory = Memory::temporary();
    (Client::new([node.face()], trust.clone(), options).unwrap(), node)
}

#[tokio::test]
async fn a_repository_in_memory_is_added_to_served_mirrored_verified_and_pruned() {
    let now = SystemTime::now().into();
    let lab: Name = "/lab".parse().unwrap();
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    let signer = Signer::self_signed(key, &lab, now, Duration::from_secs(3600)).unwrap();
    let trust = Trust::new([signer.certificate().clone()]);
    let stores = [(); 2].map(|()| Arc::new(MemoryStore::default()));
    let [origin, mirror] = stores.clone().map(|store| Repository::in_store(store).unwrap());

    let folder = tempfile::tempdir().unwrap();
    let large: Vec<u8> = (0..300_000).map(|offset| (offset % 251) as u8).collect();
    std::fs::write(folder.path().join("large"), &large).unwrap();
    let [site, file]: [Name; 2] = ["/lab/site", "/lab/file"].map(|name| name.parse().unwrap());
    let mut options = PublishOptions::default();
    for (version, text, scheme) in [(1, "rain", Scheme::default()), (2, "sun", Scheme::PerSegment)]
    {
        std::fs::write(folder.path().join("news"), text).unwrap();
        options.version = Some(version);
        options.sign.scheme = scheme;
        let sources =
            [(folder.path().into(), site.clone()), (folder.path().join("large"), file.clone())];
        origin.sign(&sources, &signer, &options).unwrap();
    }
    assert_eq!(origin.versions(&lab).unwrap().len(), 4);

    let (client, _node) = serve(&origin, &trust).await;
    mirror.mirror(&client, &lab, &MirrorOptions::default(), drop).await.unwrap();
    assert_eq!(mirror.versions(&lab).unwrap(), origin.versions(&lab).unwrap());
    let (client, _node) = serve(&mirror, &trust).await;
    assert_eq!(client.read(&site.with_version(1), "news").await.unwrap(), "rain");
    assert_eq!(client.read(&site, "news").await.unwrap(), "sun");
    assert!(client.read(&file, ..).await.unwrap() == large);

    let mirror = mirror.with_grace(Duration::ZERO);
    let removed = mirror.prune(&lab, NonZeroUsize::MIN, None).unwrap();
    assert!(removed.versions.iter().map(|name| name.version()).eq([1, 1]));
    assert_eq!(stores[1].list("versions").await.unwrap().len(), 2);
    let mut sound = 0;
    let count = |_: &_, outcome: Result<(), Error>| sound += outcome.map(|()| 1).unwrap();
    mirror.verify(&lab, Some((&trust, now)), &Progress::default(), count).unwrap();
    assert_eq!(sound, 2);
}

#[tokio::test]
async fn a_damaged_pack_in_a_remote_store_is_not_shared_and_its_version_is_mended() {
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    let (lab, now) = ("/lab".parse().unwrap(), SystemTime::now().into());
    let signer = Signer::self_signed(key, &lab, now, Duration::from_secs(3600)).unwrap();
    let store = Arc::new(MemoryStore::default());
    let repository = Repository::in_store(store.clone()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut noise = vec![0; 100_000];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    std::fs::write(&file, noise).unwrap();
    let add = |name: &str| {
        let sources = [(file.path().into(), name.parse().unwrap())];
        repository.sign(&sources, &signer, &PublishOptions::default()).unwrap().remove(0)
    };
    add("/lab/a");
    let (key, len) = store.list("packs").await.unwrap().remove(0);
    let mut pack = store.read(&key, 0..len).await.unwrap().to_vec();
    pack[5000] ^= 1;
    store.put(&key, pack.into(), ndnseal_store::Condition::Always).await.unwrap();

    assert_eq!(add("/lab/b").bytes_stored, 100_000);
    assert!(!add("/lab/a").is_new);
    repository.verify(&lab, None, &Progress::default(), |_, outcome| outcome.unwrap()).unwrap();
}
