//! Answers to management Interests, which have come from a local face.

use std::collections::VecDeque;
use std::time::Duration;

use ndnseal_packet::{Component, Data, Interest, Name, types};

use super::Forwarder;
use crate::management::{Parameters, Response, status_name};
use crate::{FaceId, RouteError, Strategy};

/// What NFD's own datasets use, less room for our name.
const REPORT_SEGMENT_LEN: usize = 8000;

/// Status reports that can be in the middle of being fetched at once.
const KEPT_REPORTS: usize = 4;

/// An answer repeats the command's name and its prefix, and must still fit in a packet.
const MAX_COMMAND_LEN: usize = 4000;

/// NFD's default route flag, CHILD_INHERIT. Clients check that the answer has one.
const DEFAULT_FLAGS: u64 = 1;

/// The latest status reports, by version.
#[derive(Debug, Default)]
pub(super) struct Reports(VecDeque<(u64, Vec<u8>)>);

impl Forwarder {
    /// The answer, if the Interest is for the forwarder itself.
    pub(super) fn manage(&mut self, from: FaceId, interest: &Interest) -> Option<Data> {
        let name = interest.name();
        if let Some(rest) = name.after(&status_name()) {
            return self.report(&rest.collect::<Vec<_>>()).filter(|data| interest.matches(data));
        }
        let parts: Vec<_> = name.components().take(5).map(|part| part.value()).collect();
        let [_, b"nfd", module, verb, rest @ ..] = &parts[..] else { return None };
        if name.value().len() > MAX_COMMAND_LEN {
            return None;
        }
        let content = match self.command(from, module, verb, rest.first().copied()) {
            Ok(applied) => Response::new(200, "OK").encode(Some(&applied)),
            Err(refusal) => refusal.encode(None),
        };
        Some(Data::builder(name.clone()).content(&content).digest())
    }

    fn command(
        &mut self,
        from: FaceId,
        module: &[u8],
        verb: &[u8],
        parameters: Option<&[u8]>,
    ) -> Result<Parameters, Response> {
        let run = match (module, verb) {
            (b"rib", b"register") => Self::register,
            (b"rib", b"unregister") => Self::unregister,
            (b"strategy-choice", b"set") => Self::choose_strategy,
            (b"strategy-choice", b"unset") => Self::unset_strategy,
            _ => return Err(Response::new(501, "unsupported command")),
        };
        let malformed = || Response::new(400, "malformed ControlParameters");
        let asked = Parameters::decode(parameters.unwrap_or_default()).map_err(|_| malformed())?;
        let prefix = asked.name.clone().ok_or_else(malformed)?;
        let face = asked.face.filter(|&face| face != 0).map_or(from, FaceId);
        Ok(Parameters { name: Some(prefix.clone()), ..run(self, &prefix, face, asked)? })
    }

    fn register(&mut self, prefix: &Name, face: FaceId, asked: Parameters) -> Outcome {
        let cost = asked.cost.unwrap_or(0);
        self.add_route(prefix, face, cost).map_err(refusal)?;
        tracing::info!(%prefix, %face, cost, "prefix registered");
        let flags = asked.flags.or(Some(DEFAULT_FLAGS));
        Ok(Parameters { cost: Some(cost), flags, ..route(face, &asked) })
    }

    fn unregister(&mut self, prefix: &Name, face: FaceId, asked: Parameters) -> Outcome {
        self.remove_route(prefix, face);
        tracing::info!(%prefix, %face, "prefix unregistered");
        Ok(route(face, &asked))
    }

    fn choose_strategy(&mut self, prefix: &Name, _: FaceId, asked: Parameters) -> Outcome {
        // Strategies are named /localhost/nfd/strategy/<name>, perhaps with a version.
        let word = asked.strategy.as_ref().and_then(|name| name.components().nth(3));
        let strategy: Strategy = String::from_utf8_lossy(word.map_or(&[], |word| word.value()))
            .parse()
            .map_err(|error| Response::new(404, error))?;
        self.set_strategy(prefix, strategy).map_err(refusal)?;
        tracing::info!(%prefix, %strategy, "strategy set");
        Ok(Parameters { strategy: asked.strategy, ..Parameters::default() })
    }

    fn unset_strategy(&mut self, prefix: &Name, _: FaceId, _: Parameters) -> Outcome {
        let mut scratch = Vec::new();
        self.fib
            .reduce(self.hasher.keys(prefix, &mut scratch).full(), |entry| entry.strategy = None);
        Ok(Parameters::default())
    }

    /// The bare name makes a new report; a version and a segment pick from an earlier one.
    fn report(&mut self, rest: &[Component]) -> Option<Data> {
        let (version, segment) = match rest {
            [] => {
                let json = serde_json::to_vec(&self.status()).ok()?;
                let reports = &mut self.reports.0;
                let version = reports.front().map_or(1, |(latest, _)| latest + 1);
                reports.truncate(KEPT_REPORTS - 1);
                reports.push_front((version, json));
                (version, 0)
            }
            [version, segment] => {
                (version.number(types::VERSION)?, segment.number(types::SEGMENT)?)
            }
            _ => return None,
        };
        let (_, json) = self.reports.0.iter().find(|(kept, _)| *kept == version)?;
        let mut segments = json.chunks(REPORT_SEGMENT_LEN);
        let data = Data::builder(status_name().with_version(version).with_segment(segment))
            .freshness(Duration::from_secs(1))
            .final_segment(segments.len() as u64 - 1)
            .content(segments.nth(segment.try_into().ok()?)?);
        Some(data.digest())
    }
}

type Outcome = Result<Parameters, Response>;

fn route(face: FaceId, asked: &Parameters) -> Parameters {
    Parameters { face: Some(face.0), origin: asked.origin.or(Some(0)), ..Parameters::default() }
}

fn refusal(error: RouteError) -> Response {
    Response::new(if error == RouteError::NoSuchFace { 410 } else { 507 }, error)
}
