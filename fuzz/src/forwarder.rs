//! The forwarder, plain and as a verifying cache, and its management commands.

use std::num::NonZeroU64;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use ndnseal_forwarder::management::{Response, register_command, status_name};
use ndnseal_forwarder::strategy::Multicast;
use ndnseal_forwarder::{Config, FaceId, Forwarder, Links, Scope};
use ndnseal_packet::{Component, Data, Frame, Interest, NackReason, Name, Packet, types};
use ndnseal_security::{Proof, Role, Scheme};

use crate::fixture::{IMPOSTOR, PUBLISHER, Published, name, now, options, pattern, tamper, trust};
use crate::script::{Script, chunk, random_scripts};

/// A publication, and an impostor's under the same name.
static PUBLICATIONS: LazyLock<[Published; 2]> = LazyLock::new(|| {
    let options = options(Scheme::Blake3Merkle, 1024, Proof::Full);
    [(&PUBLISHER, 2500), (&IMPOSTOR, 2501)]
        .map(|(signer, len)| Published::new("/a/b/v=1", &pattern(len), signer, &options))
});

static NAMES: LazyLock<Vec<Name>> = LazyLock::new(|| {
    let others = ["/a", "/a/b", "/a/b/v=1", "/a/b/32=metadata", "/x", "/x/y", "/localhost/x"];
    let segment = &PUBLICATIONS[0].segments[0];
    let digest = segment.implicit_digest();
    let exact = segment.name().with(Component::new(types::IMPLICIT_DIGEST, &digest).unwrap());
    let published = PUBLICATIONS[0].packets().map(|packet| packet.name().clone());
    published.chain(others.map(name)).chain([exact, name("/localhop/x"), status_name()]).collect()
});

/// Even faces are local.
struct Network {
    forwarder: Forwarder,
    faces: [FaceId; 4],
    queues: Queues,
    now: Instant,
    verifies: bool,
    /// Interests from each face, ever.
    asked: Vec<(FaceId, Interest)>,
    /// Interests that the forwarder has sent, for the script to answer.
    upstream: Vec<(FaceId, Interest)>,
}

#[derive(Default)]
struct Queues {
    sent: Vec<(FaceId, Frame)>,
    full: Option<FaceId>,
    reliable: Option<FaceId>,
}

impl Links for Queues {
    fn send(&mut self, face: FaceId, frame: Frame) {
        self.sent.push((face, frame));
    }

    fn has_room(&self, face: FaceId) -> bool {
        self.full != Some(face)
    }

    fn is_reliable(&self, face: FaceId) -> bool {
        self.reliable == Some(face)
    }
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    let mut network = Network::new(&mut script);
    while !script.is_empty() {
        network.step(&mut script);
        network.inspect();
    }
    // Every Interest expires and every look-up ends.
    for _ in 0..12 {
        network.tick(Duration::from_secs(600));
    }
    network.inspect();
    let pit = network.forwarder.status().pit;
    assert_eq!((pit.entries, pit.bytes), (0, 0));
}

impl Network {
    fn new(script: &mut Script) -> Self {
        let (mut config, verifies) = (Config::default(), script.flag());
        if verifies {
            config.trust = trust();
        }
        config.cache_size = *script.pick(&[1 << 20, 4000, 0]);
        config.pit_size = *script.pick(&[1 << 20, 4000]);
        let is_roomy = config.pit_size > 4000;
        config.fib_size = 3000;
        let mut forwarder = Forwarder::new(config);
        forwarder.set_time(SystemTime::UNIX_EPOCH + Duration::from_secs(now().unix()));
        let faces = [0, 1, 2, 3].map(|number| forwarder.add_face("face", scope(number)));
        // Routes of equal cost share the load. The size of the PIT picks, to keep scripts short.
        let costs = [0, u64::from(is_roomy)];
        for (cost, &face) in costs.into_iter().zip(&faces[2..]) {
            forwarder.add_route(&Name::root(), face, cost).unwrap();
        }
        let local_fields = name("/localhost/nfd/faces/update")
            .with(Component::generic(b"\x68\x06\x6c\x01\x01\x70\x01\x01"));
        let local_fields = Interest::builder(local_fields).build();
        forwarder.handle_frame(Instant::now(), faces[0], local_fields.into(), &mut Vec::new());
        let (queues, asked, upstream) = Default::default();
        Self { forwarder, faces, queues, now: Instant::now(), verifies, asked, upstream }
    }

    fn step(&mut self, script: &mut Script) {
        let (action, number) = (script.below(16), script.below(4));
        let face = self.faces[number];
        match action {
            0 | 4 => self.receive(face, interest(script)),
            5 => {
                let mut frame = interest(script);
                frame.next_hop_face = NonZeroU64::new((*script.pick(&self.faces)).into());
                self.receive(face, frame);
            }
            1..=3 | 6 | 7 if !self.upstream.is_empty() => self.answer(script),
            8 => self.tick(Duration::from_millis(1 << script.below(14))),
            9 => {
                self.forwarder.remove_face(self.now, face, &mut self.queues);
                self.faces[number] = self.forwarder.add_face("face", scope(number));
            }
            10 => drop(self.forwarder.add_route(script.pick(&NAMES), face, script.byte().into())),
            11 => drop(self.forwarder.set_strategy(script.pick(&NAMES), Box::new(Multicast))),
            12 => {
                let choice = script.below(4);
                self.queues.full = (choice & 1 != 0).then_some(face);
                self.queues.reliable = (choice & 2 != 0).then_some(face);
            }
            13 => self.command(self.faces[number & 2], script),
            14 => {
                let Ok(Some(frame)) = Frame::decode(script.chunk().to_vec().into()) else { return };
                self.receive(face, frame);
            }
            _ => self.receive(face, Data::builder(script.pick(&NAMES).clone()).digest()),
        }
    }

    fn answer(&mut self, script: &mut Script) {
        let newest = self.upstream.len() - 1;
        let (face, interest) = self.upstream.remove(newest - script.below(newest + 1));
        let honest = PUBLICATIONS[0].answer(&interest);
        let invented = |name| Data::builder(name).freshness(Duration::from_secs(1)).digest();
        let data = match script.below(8) {
            3 => honest.and_then(|data| tamper(script, &data)),
            4 => PUBLICATIONS[1].answer(&interest),
            5 => Some(invented(interest.name().clone())),
            6 => Some(invented(interest.name().with_segment(0))),
            7 => {
                return self
                    .receive(face, Packet::Nack(interest, NackReason(script.byte().into())));
            }
            _ => honest,
        };
        if let Some(data) = data {
            self.receive(face, data);
        }
    }

    /// Each command gets one answer, which decodes.
    fn command(&mut self, face: FaceId, script: &mut Script) {
        let verbs = [
            "rib/register",
            "rib/unregister",
            "strategy-choice/set",
            "strategy-choice/unset",
            "cs/config",
        ];
        let (verb, parameters) = (script.pick(&verbs), script.chunk());
        let parameters = Component::generic(&parameters[..parameters.len().min(3000)]);
        let command = name(&format!("/localhost/nfd/{verb}")).with(parameters);
        self.receive(face, Interest::builder(command).build());
        let [(_, Frame { packet: Packet::Data(answer), .. })] = &self.queues.sent[..] else {
            panic!("a command got {:?}", self.queues.sent);
        };
        Response::decode(answer.content()).unwrap();
    }

    fn receive(&mut self, face: FaceId, frame: impl Into<Frame>) {
        let frame = frame.into();
        if let Packet::Interest(interest) = &frame.packet {
            self.asked.push((face, interest.clone()));
        }
        self.forwarder.handle_frame(self.now, face, frame, &mut self.queues);
    }

    fn tick(&mut self, elapsed: Duration) {
        self.now += elapsed;
        self.forwarder.handle_tick(self.now, &mut self.queues);
    }

    fn inspect(&mut self) {
        let localhost = status_name().prefix(1);
        for (face, frame) in self.queues.sent.drain(..) {
            let number = self.faces.iter().position(|&open| open == face).expect("an open face");
            assert!(
                frame.next_hop_face.is_none() && (frame.incoming_face.is_none() || number == 0)
            );
            let mut asked = self.asked.iter().filter(|(from, _)| *from == face).map(|(_, it)| it);
            let name = match &frame.packet {
                Packet::Interest(interest) => {
                    self.upstream.push((face, interest.clone()));
                    interest.name()
                }
                Packet::Nack(interest, _) => {
                    assert!(asked.any(|it| it.name() == interest.name()));
                    interest.name()
                }
                Packet::Data(data) => {
                    assert!(asked.any(|it| it.matches(data)), "{} is unasked", data.name());
                    let is_guarded = matches!(
                        Role::of(data.name()),
                        Role::Segment(..) | Role::Manifest(_) | Role::Page(..)
                    );
                    if self.verifies && is_guarded && trust().covers(data.name()) {
                        let exact = Interest::builder(data.name().clone()).build();
                        assert_eq!(PUBLICATIONS[0].answer(&exact).as_ref(), Some(data));
                    }
                    data.name()
                }
            };
            assert!(scope(number) == Scope::Local || !name.starts_with(&localhost));
        }
        let status = self.forwarder.status();
        for table in [status.pit, status.fib, status.cache] {
            assert!(table.bytes <= table.capacity && (table.entries == 0) == (table.bytes == 0));
        }
    }
}

fn scope(number: usize) -> Scope {
    if number.is_multiple_of(2) { Scope::Local } else { Scope::NonLocal }
}

fn interest(script: &mut Script) -> Frame {
    let (name, flags) = (script.pick(&NAMES).clone(), script.byte());
    let is_set = |bit: u8| flags >> bit & 1 == 1;
    let mut builder = Interest::builder(name);
    builder = if is_set(0) { builder.can_be_prefix() } else { builder };
    builder = if is_set(1) { builder.must_be_fresh() } else { builder };
    builder = if is_set(2) { builder.nonce(script.below(4) as u32) } else { builder };
    builder = if is_set(3) { builder.hop_limit(script.below(3) as u8) } else { builder };
    if is_set(4) {
        builder = builder.lifetime(Duration::from_millis((1 << script.below(64)) - 1));
    }
    let mut frame = Frame::from(builder.build());
    frame.pit_token = is_set(5).then(|| vec![flags; 32].into());
    frame
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    // A segment through the verifying cache, which asks for the manifest and the certificate.
    let fetch = [&[1, 0, 0, 0, 0, 3, 0][..], &[1, 0, 0, 0].repeat(4), &[0, 1, 3, 0]].concat();
    let register = register_command(&name("/x"));
    let route = register.components().last().unwrap().value();
    let strategy = name("/localhost/nfd/strategy/multicast");
    let len = strategy.value().len() as u8;
    let choice =
        [&[104, len + 9, 7, 3, 8, 1, b'x', 107, len + 2, 7, len], strategy.value()].concat();
    let command = |verb, parameters: &[u8]| [vec![13, 0, verb], chunk(parameters)].concat();
    let commands =
        [vec![0; 3], command(0, route), command(2, &choice), command(3, route), command(1, route)];
    let raw = [vec![0, 0, 0, 14, 0], chunk(Interest::builder(name("/x")).nonce(1).build().wire())];
    [fetch, commands.concat(), raw.concat()].into_iter().chain(random_scripts(48, 200)).collect()
}
