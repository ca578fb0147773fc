//! Three sensors announce snapshots to a group. Each fetches the others' snapshots, with the
//! segments in random order, and verifies each snapshot under its one signature.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ndnseal_transfer::strategy::Multicast;
use ndnseal_transfer::{
    Algorithm, App, DownloadOptions, Member, Name, Node, Order, PrivateKey, Producer, Publication,
    Signer, SyncGroup, Trust,
};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SENSORS: [&str; 3] = ["/example/north", "/example/south", "/example/west"];
const SNAPSHOTS_EACH: usize = 2;

#[tokio::main]
async fn main() -> Result {
    let (now, day) = (SystemTime::now().into(), Duration::from_secs(86400));
    let key = PrivateKey::generate(Algorithm::MlDsaB44)?;
    let root = Signer::self_signed(key, &"/example".parse()?, now, day)?;
    let trust = Trust::new([root.certificate().clone()]);

    // Every member must hear each announcement, so the group's prefix needs the multicast strategy.
    let node = Node::spawn(Default::default());
    let prefix: Name = "/example/group".parse()?;
    node.set_strategy(&prefix, Box::new(Multicast)).await?;

    let folder = tempfile::tempdir()?;
    let mut tasks = Vec::new();
    for (position, identity) in SENSORS.iter().enumerate() {
        let key = PrivateKey::generate(Algorithm::MlDsaB44)?;
        let chain = root.certify(&identity.parse()?, key.public_key(), now, day)?;
        let signer = Signer::new(key, chain)?;
        let app = App::new(node.face(), trust.clone(), Default::default())?;
        let group = SyncGroup::join(&app, &prefix, &signer).await?;

        let producer = Producer::default();
        let handle = producer.handle();
        tokio::spawn(producer.run(node.face(), |error| eprintln!("{error}")));
        for number in 1..=SNAPSHOTS_EACH as u64 {
            let readings = format!("{identity} reading {number}\n").repeat(10_000);
            let name = snapshot_name(group.member(), number);
            let options = Default::default();
            handle.add(Publication::sign_bytes(readings.into(), &name, &signer, &options)?).await?;
            group.announce();
        }
        tasks.push(tokio::spawn(collect(app, group, folder.path().join(position.to_string()))));
    }
    // A member that is dropped leaves the group, so all are kept until the last is done.
    let mut members = Vec::new();
    for task in tasks {
        members.push(task.await??);
    }
    println!("all {} members have every snapshot", members.len());
    Ok(())
}

/// Fetches what the others announce, until it has all of it.
async fn collect(app: App, group: SyncGroup, path: PathBuf) -> Result<SyncGroup> {
    let mut options = DownloadOptions::default();
    (options.order, options.replace) = (Order::Random, true);
    let mut missing = (SENSORS.len() - 1) * SNAPSHOTS_EACH;
    while missing > 0 {
        let update = group.next_update().await;
        for number in update.numbers.rev() {
            let name = snapshot_name(&update.member, number);
            let saved = app.client().download(&name, &path, &options).await?;
            println!("{} verified {} bytes of {name}", group.member().name, saved.report.bytes);
            missing -= 1;
        }
    }
    Ok(group)
}

/// A member counts from 1 again when it restarts, so the name also has the time of its start.
fn snapshot_name(member: &Member, number: u64) -> Name {
    member.name.with_sequence(member.bootstrap_time).with_version(number)
}
