//! The commands that create, change and destroy faces.

use std::ops::RangeInclusive;

use ndnseal_packet::MAX_FRAME_LEN;

use super::Forwarder;
use super::commands::{Command, Outcome, face_named};
use crate::face::Face;
use crate::management::{Parameters, Response};
use crate::profile::{CONGESTION_MARKING, LOCAL_FIELDS, RELIABILITY, Requester};
use crate::{Creation, FaceId, FaceRequest, Links, NewFace, Persistency, Scope};

/// Requests that wait for the driver, which takes them after each round of reading.
const MAX_REQUESTS: usize = 256;

/// The MTUs that a datagram link supports.
const MTUS: RangeInclusive<u64> = 256..=MAX_FRAME_LEN as u64;

/// How `nfdc` writes `mtu auto`.
const AUTO_MTU: u64 = u64::MAX;

impl Forwarder {
    /// The next thing that an operator wants done with a face. The driver asks after the frames
    /// that it hands in.
    #[inline]
    pub fn poll_face_request(&mut self) -> Option<FaceRequest> {
        self.face_requests.pop_front()
    }

    /// Sends the result of a `faces/create` command to the operator who sent it.
    pub fn answer_creation(&mut self, asked: NewFace, creation: Creation, links: &mut impl Links) {
        let to = asked.requester;
        let (face, response) = match creation {
            Creation::Created(face) => (face, Response::new(200, "OK")),
            Creation::Exists(face) => (face, Response::new(409, "a face leads there already")),
            Creation::Unsupported(why) => {
                return self.respond(to, Err(Response::new(406, why)), links);
            }
            Creation::Failed(why) => return self.respond(to, Err(Response::new(504, why)), links),
        };
        let Some(state) = self.any_face(face) else {
            return self.respond(to, Err(Response::new(504, "the face closed at once")), links);
        };
        let described = Parameters {
            uri: Some(state.profile.remote_uri.clone()),
            local_uri: Some(state.profile.local_uri.clone()),
            ..settings(face, state)
        };
        self.send_content(to, &response.encode(&described), links);
    }

    pub(super) fn create_face(&mut self, to: Requester, command: &Command, links: &mut impl Links) {
        match self.check_creation(to.face, command) {
            Ok((uri, persistency, mtu)) => {
                self.face_requests.push_back(FaceRequest::Create(NewFace {
                    uri,
                    persistency,
                    mtu,
                    requester: to,
                }));
            }
            Err(refusal) => self.respond(to, Err(refusal), links),
        }
    }

    fn check_creation(
        &self,
        from: FaceId,
        command: &Command,
    ) -> Result<(String, Persistency, Option<usize>), Response> {
        self.check_operator(from)?;
        self.check_room_for_request()?;
        let asked = command.parameters()?;
        let unsupported = |why| Response::new(406, why);
        check_link_settings(&asked, Scope::NonLocal).map_err(unsupported)?;
        if asked.local_uri.is_some() {
            return Err(unsupported("the local address cannot be chosen"));
        }
        let persistency = persistency(&asked)?.unwrap_or(Persistency::Persistent);
        if persistency == Persistency::OnDemand {
            return Err(unsupported("a face that is created is persistent or permanent"));
        }
        let mtu = asked.mtu.filter(|&mtu| mtu != AUTO_MTU);
        if mtu.is_some_and(|mtu| !MTUS.contains(&mtu)) {
            return Err(unsupported("the MTU must be from 256 to 8800"));
        }
        Ok((asked.uri.ok_or_else(Response::malformed)?, persistency, mtu.map(|mtu| mtu as usize)))
    }

    pub(super) fn update_face(&mut self, from: FaceId, asked: Parameters) -> Outcome {
        let id = face_named(&asked, from);
        let face = self.any_face_mut(id).ok_or_else(|| Response::new(404, "no such face"))?;
        let profile = &mut face.profile;
        let invalid = |why| Response::new(409, why);
        check_link_settings(&asked, face.scope).map_err(invalid)?;
        let mtu = profile.mtu.map_or(AUTO_MTU, |mtu| mtu as u64);
        if asked.mtu.is_some_and(|asked| asked != mtu) {
            return Err(invalid("the MTU is set when a face is created; destroy it first"));
        }
        if let Some(wanted) = persistency(&asked)?.filter(|&it| it != profile.persistency) {
            // A connection that came to us cannot be made again.
            let is_ours = profile.persistency != Persistency::OnDemand || profile.is_datagram;
            if !is_ours || face.scope == Scope::Local || wanted == Persistency::OnDemand {
                return Err(invalid("this face cannot have that persistency"));
            }
            profile.persistency = wanted;
        }
        face.has_local_fields = asked.flag(LOCAL_FIELDS).unwrap_or(face.has_local_fields);
        Ok(settings(id, face))
    }

    /// As in NFD, a face that is not there counts as destroyed.
    pub(super) fn destroy_face(&mut self, _: FaceId, asked: Parameters) -> Outcome {
        self.check_room_for_request()?;
        let id = asked.face.filter(|&face| face != 0).map(FaceId);
        let id = id.ok_or_else(Response::malformed)?;
        if let Some(face) = self.any_face_mut(id) {
            if face.scope == Scope::Local && face.profile.persistency == Persistency::Permanent {
                return Err(Response::new(409, "that face is a part of the forwarder's program"));
            }
            self.face_requests.push_back(FaceRequest::Destroy(id));
        }
        Ok(Parameters { face: Some(id.0), ..Parameters::default() })
    }

    fn check_room_for_request(&self) -> Result<(), Response> {
        if self.face_requests.len() == MAX_REQUESTS {
            return Err(Response::new(503, "too many commands at once"));
        }
        Ok(())
    }
}

fn settings(id: FaceId, face: &Face) -> Parameters {
    let profile = &face.profile;
    Parameters {
        face: Some(id.0),
        flags: Some(face.flags()),
        persistency: Some(profile.persistency.code()),
        mtu: profile.mtu.map(|mtu| mtu as u64),
        ..Parameters::default()
    }
}

fn persistency(asked: &Parameters) -> Result<Option<Persistency>, Response> {
    let decode = |code| Persistency::from_code(code).ok_or_else(Response::malformed);
    asked.persistency.map(decode).transpose()
}

/// Refuses face options that our links do not implement.
fn check_link_settings(asked: &Parameters, scope: Scope) -> Result<(), &'static str> {
    if asked.flag(LOCAL_FIELDS) == Some(true) && scope != Scope::Local {
        return Err("only a local face can have local fields");
    }
    if [RELIABILITY, CONGESTION_MARKING].iter().any(|&bit| asked.flag(bit) == Some(false)) {
        return Err("reliability and congestion marking cannot be switched off");
    }
    if asked.tunes_marking {
        return Err("congestion marking has no settings");
    }
    Ok(())
}
