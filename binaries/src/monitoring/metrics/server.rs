//! What `serve` holds and has done, as metrics.

use std::cell::RefCell;
use std::collections::BTreeMap;

use ndnseal_transfer::{Activity, Meter};

use super::page::{Kind, MAX_LABEL_LEN, Page};

/// The names that get a series of their own: the first to be fetched.
const MAX_NAMES: usize = 256;
/// Stands for all further names, and those too long for a label. No name's URI looks like it.
const OTHER_NAMES: &str = "other";

pub(crate) struct ServerMetrics {
    meter: Meter,
    tally: RefCell<Tally>,
}

#[derive(Default)]
struct Tally {
    names: u64,
    versions: u64,
    open: u64,
    failures: u64,
    openings: BTreeMap<String, u64>,
}

impl ServerMetrics {
    pub(crate) fn new(meter: Meter) -> Self {
        Self { meter, tally: RefCell::default() }
    }

    /// Counts `activities`, and hands them on.
    pub(crate) fn count(&self, activities: Vec<Activity>) -> Vec<Activity> {
        let mut tally = self.tally.borrow_mut();
        for activity in &activities {
            match activity {
                &Activity::Changed { names, versions } => {
                    tally.names = names as u64;
                    tally.versions = versions as u64;
                }
                Activity::Opened(manifest) => tally.open(manifest.name().prefix().to_string()),
                Activity::Closed { .. } => tally.open = tally.open.saturating_sub(1),
                Activity::Failed(_) => tally.failures += 1,
                _ => {}
            }
        }
        activities
    }

    pub(super) fn describe(&self, page: &mut Page) {
        let tally = self.tally.borrow();
        let gauges = [
            ("serve_names", "Names in the repository.", tally.names),
            ("serve_versions", "Versions in the repository.", tally.versions),
            ("serve_open_versions", "Versions that are being fetched.", tally.open),
        ];
        for (name, help, value) in gauges {
            page.single(Kind::Gauge, name, help, value);
        }
        let counters = [
            ("serve_interests", "Interests received.", self.meter.interests()),
            ("serve_answered", "Interests answered with Data.", self.meter.answered()),
            ("serve_refused", "Interests for which there is no Data.", self.meter.refused()),
            ("serve_sent_bytes", "Bytes of Data sent.", self.meter.bytes_sent()),
            ("serve_failures", "Warnings that something cannot be served.", tally.failures),
        ];
        for (name, help, value) in counters {
            page.single(Kind::Counter, name, help, value);
        }
        page.begin(Kind::Counter, "serve_openings", "Times that a version of a name was opened.");
        for (name, &count) in &tally.openings {
            page.sample(&[("name", name)], count);
        }
    }
}

impl Tally {
    fn open(&mut self, name: String) {
        let has_room = self.openings.len() < MAX_NAMES && name.len() <= MAX_LABEL_LEN;
        let is_listed = has_room || self.openings.contains_key(&name);
        let label = if is_listed { name } else { OTHER_NAMES.into() };
        *self.openings.entry(label).or_default() += 1;
        self.open += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_bound_share_one_series() {
        let mut tally = Tally::default();
        for index in (0..MAX_NAMES + 10).chain([0]) {
            tally.open(format!("/{index}"));
        }
        assert_eq!(tally.openings.len(), MAX_NAMES + 1);
        assert_eq!((tally.openings["/0"], tally.openings[OTHER_NAMES]), (2, 10));
    }
}
