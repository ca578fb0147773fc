//! The prefixes that a node registers with its next hops.

use ndnseal_forwarder::{FaceId, Links};
use ndnseal_packet::{Frame, Name};

use super::Driver;
use crate::face::{Report, Screened, Verb};
use crate::{Direction, FaceUri, RegistrationKey};

impl Driver {
    pub(in crate::node) fn announce(&mut self, prefix: &Name, uri: FaceUri, key: RegistrationKey) {
        let face = self.permanent_next_hop(uri);
        let registrations = self.registrations.entry(face).or_default();
        registrations.set_credentials(key.0);
        registrations.request(self.queues.now.into(), prefix, Verb::Register, Report::ToLog);
        self.send_commands(face);
    }

    pub(super) fn restart_registrations(&mut self, face: FaceId) {
        if let Some(registrations) = self.registrations.get_mut(&face) {
            registrations.restart(self.queues.now.into());
            self.send_commands(face);
        }
    }

    pub(super) fn tick_registrations(&mut self) {
        for face in self.registrations.keys().copied().collect::<Vec<_>>() {
            self.send_commands(face);
        }
    }

    /// Takes out of the frames just read from `face` those that belong to its registrations.
    pub(super) fn screen(&mut self, face: FaceId) {
        let Some(registrations) = self.registrations.get_mut(&face) else { return };
        let now = self.queues.now.into();
        self.frames.retain(|frame| {
            let answer = match registrations.screen(now, frame) {
                Screened::Passed => return true,
                Screened::Taken => None,
                Screened::Answered(certificate) => Some(*certificate),
            };
            if let Some(tap) = &mut self.queues.tap {
                tap(face, Direction::In, frame);
            }
            if let Some(certificate) = answer {
                self.queues.send(face, certificate);
            }
            false
        });
        self.send_commands(face);
    }

    fn send_commands(&mut self, face: FaceId) {
        let is_up = self.queues.get_mut(face).is_some();
        let Some(registrations) = self.registrations.get_mut(&face).filter(|_| is_up) else {
            return;
        };
        while let Some(command) = registrations.poll_command(self.queues.now.into()) {
            self.queues.send(face, Frame::from(command));
        }
    }
}
