//! Management: which Interests are for the forwarder itself, and its commands on tables.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ndnseal_packet::{Bytes, Data, Frame, Interest, MAX_PACKET_LEN, Name, types};

use super::pipelines::is_localhost;
use super::{Arrival, Forwarder};
use crate::fib::Route;
use crate::management::datasets::{ADMITS, SERVES, cs_settings};
use crate::management::{Announcement, Parameters, Response};
use crate::profile::Requester;
use crate::{FaceId, Links, RouteError, Scope};

/// An answer repeats the command's name and its prefix, and must still fit in a packet.
const MAX_COMMAND_LEN: usize = 4000;

/// NFD's origin for routes that an application asked for.
const APP: u64 = 0;

/// What NFD gives an announced route, so that registered ones are preferred.
const ANNOUNCED_COST: u64 = 2048;

/// What was applied, or why nothing was.
pub(super) type Outcome = Result<Parameters, Response>;

/// The parts of `/SCOPE/nfd/MODULE/VERB/PARAMETERS/...`. `rib/announce` has its parameters in
/// the ApplicationParameters instead.
pub(super) struct Command<'a> {
    pub(super) module: &'a [u8],
    pub(super) verb: &'a [u8],
    parameters: &'a [u8],
}

impl<'a> Command<'a> {
    fn of(interest: &'a Interest) -> Option<Self> {
        let name = interest.name();
        let generic = name.components().take_while(|part| part.typ() == types::GENERIC);
        let mut parts: Vec<_> = generic.take(5).map(|part| part.value()).collect();
        if let [_, _, b"rib", b"announce"] = parts[..] {
            parts.push(interest.parameters().ok().flatten().unwrap_or_default());
        }
        let [b"localhost" | b"localhop", b"nfd", module, verb, parameters] = parts[..] else {
            return None;
        };
        // A query for faces has the same shape, and is a dataset.
        let is_command = verb != b"query" && name.value().len() <= MAX_COMMAND_LEN;
        is_command.then_some(Self { module, verb, parameters })
    }

    pub(super) fn changes_route(&self) -> bool {
        matches!((self.module, self.verb), (b"rib", b"register" | b"unregister" | b"announce"))
    }

    pub(super) fn parameters(&self) -> Outcome {
        Parameters::decode(self.parameters).map_err(|_| Response::malformed())
    }
}

/// True of `/localhost` and `/localhop` names and of few others, for the price of one comparison.
#[inline]
pub(super) fn may_be_management(name: &Name) -> bool {
    name.value().get(2..9) == Some(b"localho")
}

impl Forwarder {
    /// Takes an Interest that is for the forwarder itself, or is out of scope.
    #[cold]
    pub(super) fn manage(
        &mut self,
        from: Arrival,
        interest: &Interest,
        links: &mut impl Links,
    ) -> bool {
        let name = interest.name();
        let is_localhost = is_localhost(name);
        if is_localhost && from.scope != Scope::Local {
            self.counters.out_of_scope += 1;
            return true;
        }
        let requester = Requester {
            face: from.face,
            name: name.detached(),
            pit_token: from.pit_token.map(Bytes::copy_from_slice),
        };
        if let Some(wanted) = self.wanted_event(interest) {
            self.subscribe(from.now, requester, wanted, interest.lifetime(), links);
            return true;
        }
        if is_localhost && let Some(data) = self.report(from.now, interest) {
            self.send_answer(requester, data, links);
            return true;
        }
        let Some(command) = Command::of(interest) else { return false };
        if !is_localhost {
            return self.remote_command(from.now, requester, &command, interest, links);
        }
        match (command.module, command.verb) {
            (b"faces", b"create") => self.create_face(requester, &command, links),
            _ => {
                let outcome = self.local_command(from.now, from.face, &command);
                self.respond(requester, outcome, links);
            }
        }
        true
    }

    pub(super) fn respond(&mut self, to: Requester, outcome: Outcome, links: &mut impl Links) {
        let content = match outcome {
            Ok(applied) => Response::new(200, "OK").encode(&applied),
            Err(refusal) => {
                let Response { code, text, challenge } = &refusal;
                tracing::debug!(face = %to.face, code, ?text, "command refused");
                self.counters.commands_refused += u64::from(challenge.is_none());
                refusal.encode(&Parameters::default())
            }
        };
        self.send_content(to, &content, links);
    }

    pub(super) fn send_content(&mut self, to: Requester, content: &[u8], links: &mut impl Links) {
        let data = Data::builder(to.name.clone()).content(content).digest();
        self.send_answer(to, data, links);
    }

    pub(super) fn send_answer(&mut self, to: Requester, data: Data, links: &mut impl Links) {
        let mut frame = Frame::from(data);
        frame.pit_token = to.pit_token;
        self.faces.send(to.face, FaceId::INTERNAL, frame, links);
    }

    fn local_command(&mut self, now: Instant, from: FaceId, command: &Command) -> Outcome {
        let run = match (command.module, command.verb) {
            _ if command.changes_route() => {
                if self.profile(from).is_some_and(|profile| !profile.may_register) {
                    let text = "this forwarder serves only its own program; publish through `ndnseal forward`";
                    return Err(Response::new(403, text));
                }
                let change = RouteChange::of(command, from, self.reports.now_ms())?;
                if change.route.face != from {
                    self.check_operator(from)?;
                }
                return self.change_route(now, change);
            }
            (b"faces", b"update") => Self::update_face,
            (b"faces", b"destroy") => Self::destroy_face,
            (b"strategy-choice", b"set") => Self::choose_strategy,
            (b"strategy-choice", b"unset") => Self::unset_strategy,
            (b"cs", b"config") => Self::configure_cache,
            (b"cs", b"erase") => Self::erase_cached,
            _ => return Err(Response::new(501, "unsupported command")),
        };
        self.check_operator(from)?;
        run(self, from, command.parameters()?)
    }

    pub(super) fn check_operator(&self, face: FaceId) -> Result<(), Response> {
        if self.profile(face).is_some_and(|profile| profile.is_operator) {
            return Ok(());
        }
        let text = "only an operator may do that; use the Unix socket as the forwarder's user or root, or start it with --operator";
        Err(Response::new(403, text))
    }

    pub(super) fn change_route(&mut self, now: Instant, change: RouteChange) -> Outcome {
        let RouteChange { prefix, mut route, lease_ms, is_removal } = change;
        let Route { face, origin, cost, .. } = route;
        let named = Parameters {
            face: Some(face.0),
            origin: Some(origin.into()),
            ..Parameters::named(&prefix)
        };
        if is_removal {
            self.remove_routes(&prefix, face, |other| other.origin == origin);
            tracing::info!(%prefix, %face, origin, "prefix unregistered");
            return Ok(named);
        }
        route.expiry = lease_ms.and_then(|ms| now.checked_add(Duration::from_millis(ms)));
        let is_renewal = self.has_route(&prefix, &route);
        self.insert_route(&prefix, route).map_err(refusal)?;
        if !is_renewal {
            tracing::info!(%prefix, %face, origin, cost, "prefix registered");
        }
        let flags = Some(route.flags());
        Ok(Parameters { cost: Some(cost), flags, expiration_ms: lease_ms, ..named })
    }

    fn choose_strategy(&mut self, _: FaceId, asked: Parameters) -> Outcome {
        let prefix = asked.name.ok_or_else(Response::malformed)?;
        let strategy = self.strategies.named(&asked.strategy.unwrap_or_else(Name::root));
        let strategy = strategy.map_err(|error| Response::new(404, error))?;
        self.fib
            .set_strategy(self.hasher.keys(&prefix, &mut Vec::new()), strategy)
            .map_err(refusal)?;
        tracing::info!(%prefix, strategy = %self.strategies.word(strategy), "strategy set");
        Ok(Parameters {
            strategy: Some(self.strategies.name(strategy)),
            ..Parameters::named(&prefix)
        })
    }

    fn unset_strategy(&mut self, _: FaceId, asked: Parameters) -> Outcome {
        let prefix = asked.name.ok_or_else(Response::malformed)?;
        let mut scratch = Vec::new();
        let key = self.hasher.keys(&prefix, &mut scratch).full();
        self.fib.reduce(key, |entry| entry.strategy = None);
        Ok(Parameters::named(&prefix))
    }

    fn configure_cache(&mut self, _: FaceId, asked: Parameters) -> Outcome {
        let cache = &mut self.content_store;
        if let Some(packets) = asked.capacity {
            let bytes = usize::try_from(packets).ok().and_then(|it| it.checked_mul(MAX_PACKET_LEN));
            cache.set_capacity(bytes.ok_or_else(Response::malformed)?);
        }
        cache.admits = asked.flag(ADMITS).unwrap_or(cache.admits);
        cache.serves = asked.flag(SERVES).unwrap_or(cache.serves);
        let (capacity, flags) = cs_settings(cache);
        tracing::info!(capacity, cache.admits, cache.serves, "content store configured");
        Ok(Parameters { capacity: Some(capacity), flags: Some(flags), ..Parameters::default() })
    }

    fn erase_cached(&mut self, _: FaceId, asked: Parameters) -> Outcome {
        let prefix = asked.name.ok_or_else(Response::malformed)?;
        let limit = asked.count.unwrap_or(u64::MAX);
        let erased = Cell::new(0);
        self.content_store.evict(|name| {
            let is_erased = erased.get() < limit && name.starts_with(&prefix);
            erased.set(erased.get() + u64::from(is_erased));
            is_erased
        });
        tracing::info!(%prefix, count = erased.get(), "cached packets erased");
        Ok(Parameters { count: Some(erased.get()), ..Parameters::named(&prefix) })
    }
}

/// A `rib/register`, `rib/unregister` or `rib/announce`, with NFD's defaults filled in.
#[derive(Debug)]
pub(super) struct RouteChange {
    pub(super) prefix: Name,
    pub(super) route: Route,
    /// The ExpirationPeriod.
    pub(super) lease_ms: Option<u64>,
    pub(super) is_removal: bool,
}

impl RouteChange {
    pub(super) fn of(command: &Command, from: FaceId, now_ms: u64) -> Result<Self, Response> {
        if command.verb == b"announce" {
            return Self::announced(command.parameters, from, now_ms);
        }
        let asked = command.parameters()?;
        let flags = asked.flags.unwrap_or(Route::CHILD_INHERIT);
        let route = Route {
            origin: asked.origin.unwrap_or(APP).try_into().map_err(|_| Response::malformed())?,
            is_inherited: flags & Route::CHILD_INHERIT != 0,
            captures: flags & Route::CAPTURE != 0,
            ..Route::fixed(face_named(&asked, from), asked.cost.unwrap_or(0))
        };
        Ok(Self {
            prefix: asked.name.ok_or_else(Response::malformed)?,
            route,
            lease_ms: asked.expiration_ms,
            is_removal: command.verb == b"unregister",
        })
    }

    fn announced(wire: &[u8], from: FaceId, now_ms: u64) -> Result<Self, Response> {
        let Announcement { prefix, lease_ms } = Announcement::decode(wire, now_ms)
            .filter(|it| it.prefix.value().len() <= MAX_COMMAND_LEN)
            .ok_or_else(|| Response::new(400, "malformed prefix announcement"))?;
        if lease_ms == 0 {
            return Err(Response::new(403, "the announcement is not valid now; check both clocks"));
        }
        let route = Route {
            origin: Route::ANNOUNCED,
            is_inherited: true,
            ..Route::fixed(from, ANNOUNCED_COST)
        };
        Ok(Self { prefix, route, lease_ms: Some(lease_ms), is_removal: false })
    }
}

/// A FaceId of zero, or none, stands for the face that the command came from.
pub(super) fn face_named(asked: &Parameters, from: FaceId) -> FaceId {
    asked.face.filter(|&face| face != 0).map_or(from, FaceId)
}

fn refusal(error: RouteError) -> Response {
    Response::new(if error == RouteError::NoSuchFace { 410 } else { 507 }, error)
}
