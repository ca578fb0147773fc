//! The scheduler of ranges, for a client that has sources other than NDN.

use std::convert::Infallible;
use std::task::Context;

use super::clock::Clock;
use super::driver::Machine;
use crate::Instant;
use crate::fetch::{RangeScheduler, Sample, Scheduler};

pub(super) struct Ranges {
    pub(super) scheduler: RangeScheduler,
    /// If there are any, the first source is NDN.
    pub(super) faces: usize,
}

impl Machine for Ranges {
    type Command = Infallible;

    fn scheduler(&mut self) -> &mut impl Scheduler {
        &mut self.scheduler
    }

    fn handle(&mut self, _: Instant, command: Infallible) {
        match command {}
    }

    fn transmit(&mut self, now: Instant) {
        self.scheduler.start_reads(now);
    }

    fn poll(&mut self, cx: &mut Context<'_>, began: Instant, _: &mut Clock) -> Option<Instant> {
        if self.scheduler.poll(cx, began) {
            Some(began)
        } else {
            self.scheduler.poll_timeout(began)
        }
    }

    /// NDN's own driver samples each face, and those take the first numbers.
    fn take_samples(&mut self) -> Vec<Sample> {
        let mut samples = self.scheduler.take_samples().split_off(self.faces.min(1));
        for (position, sample) in samples.iter_mut().enumerate() {
            sample.source = self.faces + position;
        }
        samples
    }
}
