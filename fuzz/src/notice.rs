//! The packets of a watch, and a producer that must tell a watcher of each change exactly once.

use ndnseal_format::notice::{Cursor, Notice, Request, bears_on};
use ndnseal_packet::{Frame, Interest, MAX_PACKET_LEN, Name, Packet};
use ndnseal_proto::responder::{ReplyPath, Watchers};

use crate::fixture::name;
use crate::script::{Script, random_scripts};

const NAMES: [&str; 5] = ["/a/b", "/a/b/32=releases", "/a/c", "/a/32=current", "/z/32=current"];

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    if script.flag() { watching(script) } else { packets(script.rest()) }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let cursor = Cursor { producer: 1, position: 2 };
    let request = Request { prefix: name("/a"), after: Some(cursor) };
    let notice = Notice { cursor, added: Some(vec![(name("/a/b"), 3)]) }.packet(&request);
    let mut seeds = random_scripts(8, 64);
    seeds.extend([notice.content(), notice.name().value()].map(|it| [&[0], it].concat()));
    seeds
}

/// What decodes is the same once it is encoded again.
fn packets(bytes: &[u8]) {
    if let Some(notice) = Notice::decode(bytes) {
        let packet = notice.packet(&Request { prefix: Name::root(), after: None });
        assert_eq!(Notice::decode(packet.content()), Some(notice));
    }
    if let Some(request) =
        Name::from_value(bytes.to_vec().into()).ok().and_then(|it| Request::parse(&it))
    {
        assert_eq!(Request::parse(&request.name()), Some(request));
    }
}

fn watching(mut script: Script) {
    let mut watchers = Watchers::new(1);
    let mut request = Request { prefix: name("/a/b"), after: None };
    // What the watcher has yet to be told of.
    let mut untold = Vec::new();
    for step in 0..32 {
        let frames = match script.below(6) {
            0 => watchers.sweep(),
            1 => watchers.record(None),
            2 | 3 => {
                let changed = name(NAMES[script.below(NAMES.len())]);
                let versions = (0..1 << script.below(11)).map(|version| step << 16 | version);
                let added: Vec<_> = versions.map(|version| (changed.clone(), version)).collect();
                untold.extend(added.iter().filter(|it| bears_on(&request.prefix, &it.0)).cloned());
                watchers.record(Some(&added))
            }
            _ => {
                let interest = Interest::builder(request.name()).build();
                let path = ReplyPath::of(&interest.clone().into());
                Vec::from_iter(watchers.handle(&interest, request.clone(), path))
            }
        };
        for Frame { packet, .. } in frames {
            let Packet::Data(data) = packet else { panic!("its own cursor was refused") };
            assert!(data.wire().len() <= MAX_PACKET_LEN && *data.name() == request.name());
            let notice = Notice::decode(data.content()).unwrap();
            match notice.added {
                Some(added) => assert!(untold.drain(..added.len()).eq(added)),
                None => untold.clear(),
            }
            request.after = Some(notice.cursor);
        }
        assert!(untold.is_empty() || !watchers.is_watched(), "an Interest is held despite news");
    }
}
