//! NFD's management protocol: local commands and datasets, and registrations by `/localhop`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use ndnseal_forwarder::management::{Challenge, Response, remote_register_command};
use ndnseal_forwarder::{Config, Creation, FaceId, FaceRequest, Forwarder, Scope};
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{
    Component, ContentType, Data, Frame, Interest, Name, Packet, SignatureInfo, types,
};
use ndnseal_security::Signer;
use sha2::{Digest, Sha256};

use crate::fixture::{IMPOSTOR, PUBLISHER, name, now, trust};
use crate::script::{Script, chunk, random_scripts};

const COMMANDS: [&str; 9] = [
    "rib/register",
    "rib/unregister",
    "faces/create",
    "faces/update",
    "faces/destroy",
    "strategy-choice/set",
    "strategy-choice/unset",
    "cs/erase",
    "cs/config",
];

const DATASETS: [&str; 6] =
    ["status/general", "faces/list", "fib/list", "rib/list", "strategy-choice/list", "cs/info"];

/// The origin of the routes that `remote_register_command` asks for.
const CLIENT: u16 = 65;

struct Hub {
    forwarder: Forwarder,
    operator: FaceId,
    guest: FaceId,
    remote: FaceId,
    now: Instant,
    time_ms: u64,
    challenge: Challenge,
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    let mut hub = Hub::new();
    while !script.is_empty() {
        match script.below(9) {
            0 => hub.operate(&mut script),
            1 => hub.intrude(&mut script),
            2 => hub.list(&mut script),
            3 => hub.tick(Duration::from_millis(1 << script.below(20))),
            6 => hub.announce(&mut script),
            7 => hub.follow_events(&mut script),
            8 => hub.route(&mut script),
            _ => hub.register(&mut script),
        }
        let table = hub.forwarder.status().fib;
        assert!(table.bytes <= table.capacity && (table.entries == 0) == (table.bytes == 0));
    }
}

impl Hub {
    fn new() -> Self {
        let mut config = Config::default();
        config.registration_trust = trust();
        config.fib_size = 5000;
        let mut forwarder = Forwarder::new(config);
        let scopes = [Scope::Local, Scope::Local, Scope::NonLocal];
        let [operator, guest, remote] = scopes.map(|scope| forwarder.add_face("face", scope));
        forwarder.profile_mut(guest).unwrap().is_operator = false;
        let time_ms = now().unix() * 1000;
        let mut hub = Self {
            forwarder,
            operator,
            guest,
            remote,
            now: Instant::now(),
            time_ms,
            challenge: Challenge::default(),
        };
        hub.tick(Duration::ZERO);
        // The first command only learns the challenge.
        hub.register(&mut Script::new(&[]));
        assert!(hub.forwarder.status().routes.is_empty());
        hub
    }

    fn tick(&mut self, elapsed: Duration) {
        self.now += elapsed;
        self.time_ms += elapsed.as_millis() as u64;
        self.forwarder.set_time(SystemTime::UNIX_EPOCH + Duration::from_millis(self.time_ms));
        self.forwarder.handle_tick(self.now, &mut Vec::new());
    }

    fn send(&mut self, face: FaceId, frame: impl Into<Frame>) -> Vec<(FaceId, Frame)> {
        let mut sent = Vec::new();
        self.forwarder.handle_frame(self.now, face, frame.into(), &mut sent);
        sent
    }

    /// Each command gets one answer, which decodes.
    fn operate(&mut self, script: &mut Script) {
        let mut sent = self.send(self.operator, command(script));
        while let Some(request) = self.forwarder.poll_face_request() {
            if let FaceRequest::Create(asked) = request {
                self.forwarder.answer_creation(asked, Creation::Exists(self.remote), &mut sent);
            }
        }
        Response::decode(only_data(sent).content()).unwrap();
    }

    /// A face that is no operator changes nothing but its own routes.
    fn intrude(&mut self, script: &mut Script) {
        let guest = self.guest.to_string();
        let others = |forwarder: &Forwarder| {
            let mut routes = forwarder.status().routes;
            routes.retain(|route| route.face.to_string() != guest);
            routes
        };
        let before = others(&self.forwarder);
        only_data(self.send(self.guest, command(script)));
        assert_eq!(others(&self.forwarder), before);
        assert!(self.forwarder.poll_face_request().is_none());
    }

    /// A dataset is a series of whole elements.
    fn list(&mut self, script: &mut Script) {
        let dataset = match DATASETS.get(script.below(DATASETS.len() + 1)) {
            Some(dataset) => name(&format!("/localhost/nfd/{dataset}")),
            None => name("/localhost/nfd/faces/query").with(component(script)),
        };
        let sent = self.send(self.guest, Interest::builder(dataset).can_be_prefix().build());
        let Some((_, Frame { packet: Packet::Data(data), .. })) = sent.first() else { return };
        let mut reader = Reader::new(data.content());
        while data.final_segment() == Some(0) && !reader.is_empty() {
            reader.element().unwrap();
        }
    }

    /// An announcement gets one answer, and makes a route only if that is 200.
    fn announce(&mut self, script: &mut Script) {
        let content = script.chunk();
        let announcement = Data::builder(name("/x/32=PA/v=1/seg=0")).content_type(ContentType(5));
        let announcement = announcement.content(&content[..content.len().min(3000)]).digest();
        let command = Interest::builder(name("/localhost/nfd/rib/announce"));
        let command = command.build_with_parameters(&script.alter(announcement.wire()));
        let before = self.forwarder.status().routes;
        let answer = only_data(self.send(self.guest, command));
        let is_accepted = Response::decode(answer.content()).unwrap().code == 200;
        assert!(is_accepted || self.forwarder.status().routes == before);
    }

    /// However many Interests wait and faces come and go, a subscriber gets one event at a time.
    fn follow_events(&mut self, script: &mut Script) {
        let events = name("/localhost/nfd/faces/events");
        for _ in 0..script.below(4) {
            let wanted = if script.flag() {
                events.clone()
            } else {
                events.with_sequence(script.byte().into())
            };
            let interest = Interest::builder(wanted).can_be_prefix().build();
            let sent = self.send(self.guest, interest.clone());
            assert!(sent.is_empty() || interest.matches(&only_data(sent)));
        }
        let mut sent = Vec::new();
        for _ in 0..script.byte() {
            let face = self.forwarder.add_face("passing", Scope::NonLocal);
            self.forwarder.remove_face(self.now, face, &mut sent);
        }
        self.forwarder.handle_tick(self.now, &mut sent);
        let is_event = |frame: &Frame| matches!(&frame.packet, Packet::Data(data) if data.name().starts_with(&events));
        assert!(sent.iter().filter(|(_, frame)| is_event(frame)).count() <= 1);
    }

    /// Whatever a routing daemon answers, the commands to it come to an end.
    fn route(&mut self, script: &mut Script) {
        let prefix = name("/localhost/nlsr");
        let _full = self.forwarder.add_route(&prefix, self.operator, 0);
        let mut sent = Vec::new();
        self.forwarder.handle_tick(self.now, &mut sent);
        let mut commands = 0;
        while let Some((face, frame)) = sent.pop() {
            let Packet::Interest(command) = frame.packet else { continue };
            if command.name().starts_with(&prefix) {
                commands += 1;
                assert!(face != self.remote && commands < 100);
                let answer = Data::builder(command.name().clone()).content(script.chunk()).digest();
                sent.extend(self.send(face, answer));
            }
        }
    }

    /// Only what the certified key signed is accepted, under its identity, and once.
    fn register(&mut self, script: &mut Script) {
        let is_certified = !script.flag();
        let signer: &Signer = if is_certified { &PUBLISHER } else { &IMPOSTOR };
        let prefix = script.pick(&["/a/b", "/a/b/c", "/a", "/a/c"].map(name)).clone();
        self.time_ms += 1;
        let locator = Some(signer.certificate().key_name().clone());
        let mut info =
            SignatureInfo::new(signer.key().algorithm().signature_type().unwrap(), locator);
        info.time = Some(self.time_ms);
        let builder = || Interest::builder(remote_register_command(&prefix, Duration::MAX));
        let genuine = builder()
            .sign(&self.challenge.encode(), &info, |signed| signer.key().sign(signed))
            .unwrap();
        let Some(command) = altered(script, &genuine) else { return };

        if self.converse(script, command.clone(), signer) != Some(200) {
            return;
        }
        assert!(is_certified && prefix.starts_with(signer.certificate().identity()));
        assert_eq!(command.name().prefix(5), genuine.name().prefix(5));
        let routes = self.forwarder.status().routes;
        assert!(routes.iter().any(|it| it.origin == CLIENT && it.prefix == prefix.to_string()));
        assert_ne!(self.converse(script, command, signer), Some(200));
    }

    /// Answers Interests for certificates, perhaps falsely, and gives the command's status code.
    fn converse(&mut self, script: &mut Script, command: Interest, signer: &Signer) -> Option<u64> {
        let asked = command.name().clone();
        let mut sent = VecDeque::from(self.send(self.remote, command));
        while let Some((face, frame)) = sent.pop_front() {
            match frame.packet {
                Packet::Data(data) if *data.name() == asked => {
                    let response = Response::decode(data.content()).unwrap();
                    self.challenge = response.challenge.unwrap_or(self.challenge);
                    return Some(response.code);
                }
                Packet::Interest(interest) if face == self.remote => {
                    let packets = signer.chain().iter().map(|it| it.packet().clone());
                    let find = |name: &Name| {
                        Ok::<_, Infallible>(
                            packets.into_iter().find(|it| it.name().starts_with(name)),
                        )
                    };
                    let certificate = ndnseal_security::answer(&interest, find).unwrap()?;
                    let certificate = Data::decode(script.alter(certificate.wire()).into()).ok()?;
                    sent.extend(self.send(face, certificate));
                }
                _ => {}
            }
        }
        None
    }
}

/// `genuine` with its signature's elements altered under a right digest, and then as a whole.
fn altered(script: &mut Script, genuine: &Interest) -> Option<Interest> {
    let mut reader = Reader::new(tlv::only(genuine.wire(), types::INTEREST).unwrap());
    reader.expect(types::NAME).unwrap();
    let tail = script.alter(reader.rest());
    let digest = Sha256::digest(&tail);
    let (base, _) = genuine.name().split_last().unwrap();
    let name = base.with(Component::new(types::PARAMETERS_DIGEST, &digest).unwrap());
    let mut wire = Vec::new();
    tlv::put_nested(&mut wire, types::INTEREST, |out| {
        tlv::put(out, types::NAME, name.value());
        out.extend(&tail);
    });
    Interest::decode(script.alter(&wire).into()).ok()
}

fn component<'a>(script: &mut Script<'a>) -> Component<'a> {
    let bytes = script.chunk();
    Component::generic(&bytes[..bytes.len().min(3000)])
}

fn command(script: &mut Script) -> Interest {
    let path = name(&format!("/localhost/nfd/{}", script.pick(&COMMANDS)));
    Interest::builder(path.with(component(script))).build()
}

fn only_data(sent: Vec<(FaceId, Frame)>) -> Data {
    let [(_, Frame { packet: Packet::Data(answer), .. })] = &sent[..] else {
        panic!("a command got {sent:?}");
    };
    answer.clone()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    // Every field of ControlParameters, for the third face.
    let mut parameters = Vec::new();
    tlv::put_nested(&mut parameters, 104, |out| {
        tlv::put(out, types::NAME, name("/x").value());
        tlv::put(out, 114, b"udp4://192.0.2.1:6363");
        let numbers = [(105, 258), (111, 255), (106, 7), (132, 1), (108, 2), (112, 2), (109, 900)];
        for (typ, number) in numbers.into_iter().chain([(133, 2), (137, 1400)]) {
            tlv::put_integer(out, typ, number);
        }
        let strategy = name("/localhost/nfd/strategy/multicast");
        tlv::put_nested(out, 107, |out| tlv::put(out, types::NAME, strategy.value()));
    });
    let mut seeds = random_scripts(16, 100);
    for (verb, dataset) in (0..COMMANDS.len() as u8).zip((0..DATASETS.len() as u8).cycle()) {
        let [operate, intrude] = [0, 1].map(|step| [vec![step, verb], chunk(&parameters)].concat());
        seeds.push([operate, intrude, vec![2, dataset, 3, 10]].concat());
    }
    seeds.push([vec![2, 6], chunk(b"\x96\x0c\x69\x02\x01\x02\x83\x03udp\x84\x01\x00")].concat());
    // An announcement with both periods, a daemon that hears of it, and events.
    let mut periods = vec![109, 1, 200];
    tlv::put_nested(&mut periods, types::VALIDITY_PERIOD, |out| {
        tlv::put(out, types::NOT_BEFORE, b"20000101T000000");
        tlv::put(out, types::NOT_AFTER, b"21000101T000000");
    });
    let accepted = chunk(&[101, 3, 102, 1, 200]);
    seeds.push([vec![6], chunk(&periods), vec![0, 8], accepted, vec![3, 12, 8, 0, 0]].concat());
    seeds.push(vec![7, 2, 1, 0, 2, 9, 7, 1, 1, 255]);
    // Registrations by each key: as they are, with a bit flipped in each part, and in a certificate.
    for key in [0, 1] {
        seeds.push(vec![4, key, 0, 0, 0, 0, 3, 12, 4, key, 1, 0, 0]);
        seeds.push(vec![4, key, 0, 1, 0, 0, 9, 1, 0, 0]);
        seeds.push(vec![4, key, 0, 0, 1, 0, 0, 50, 1, 0]);
        seeds.push(vec![4, key, 0, 0, 0, 1, 1, 0, 9, 1]);
    }
    seeds
}

#[test]
fn the_plain_seed_gets_as_far_as_a_route() {
    let mut hub = Hub::new();
    hub.register(&mut Script::new(&[]));
    assert_eq!(hub.forwarder.status().routes.len(), 1);
}
