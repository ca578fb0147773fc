//! State Vector Sync with a member of another program.

mod ndnd {
    use std::fs::{self, File};

    use ndnseal_transfer::{App, ConsumerOptions, Face, Memory, SyncGroup, Trust};
    use tokio::time::timeout;

    use crate::lab::{PATIENCE, eventually, isolated};

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs ndnd and its example pure-sync"]
    async fn our_member_converges_with_that_of_ndnd() {
        let (lab, _namespace) = isolated();
        let _forwarder = lab.serve("ndnseal forward --listen @local");
        lab.run("ndnd fw strategy-set prefix=/ndn/svs strategy=/localhost/nfd/strategy/multicast");
        let log = File::create(lab.path("theirs.log")).unwrap();
        let _theirs = lab.spawn(lab.command("pure-sync /theirs").stderr(log));

        let uri = format!("unix://{}", lab.path("local").display()).parse().unwrap();
        let mut options = ConsumerOptions::default();
        options.memory = Memory::temporary();
        let app = App::new(Face::connect(&uri).await.unwrap(), Trust::new([]), options).unwrap();
        let (group, name) = ("/ndn/svs".parse().unwrap(), "/ours".parse().unwrap());
        let ours = SyncGroup::join_unsigned(&app, &group, &name).await.unwrap();
        for _ in 0..3 {
            ours.announce();
        }

        let update = timeout(PATIENCE, ours.next_update()).await.unwrap();
        assert_eq!(update.member.name.to_string(), "/theirs");
        assert_eq!(*update.numbers.start(), 1);
        let expected = format!("/ours {} 3 ", ours.member().bootstrap_time);
        eventually("ndnd has logged our third announcement", || {
            let log = fs::read_to_string(lab.path("theirs.log")).unwrap();
            log.replace(['{', '}'], " ")
                .replace("Boot:", "")
                .replace("High:", "")
                .contains(&expected)
                .then_some(())
        });
    }
}
