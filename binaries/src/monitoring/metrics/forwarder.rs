//! A forwarder's status as metrics.

use ndnseal_net::Status;
use serde_json::json;

use super::page::{Kind, Page};

/// The oldest faces, which are the routes and the producers, get series of their own.
const MAX_FACES: usize = 256;

pub(super) fn describe(status: &Status, page: &mut Page) {
    describe_traffic(status, page);
    let counters = json!(status.counters);
    for (name, value) in counters.as_object().into_iter().flatten() {
        let help = format!("The counter {name} of ndnseal status.");
        let value = value.as_u64().unwrap_or(0);
        page.single(Kind::Counter, &format!("forwarder_{name}"), &help, value);
    }
    describe_tables(status, page);
    describe_faces(status, page);
}

fn describe_traffic(status: &Status, page: &mut Page) {
    let directions = [("in", status.received), ("out", status.sent)];
    page.begin(Kind::Counter, "forwarder_packets", "Packets on all faces, open or closed.");
    for (direction, traffic) in directions {
        page.sample(&[("direction", direction), ("type", "interest")], traffic.interests);
        page.sample(&[("direction", direction), ("type", "data")], traffic.data);
        page.sample(&[("direction", direction), ("type", "nack")], traffic.nacks);
    }
    page.begin(Kind::Counter, "forwarder_bytes", "Bytes on all faces, without link headers.");
    for (direction, traffic) in directions {
        page.sample(&[("direction", direction)], traffic.bytes);
    }
}

fn describe_tables(status: &Status, page: &mut Page) {
    let tables = [("cache", status.cache), ("pit", status.pit), ("fib", status.fib)];
    page.begin(Kind::Gauge, "table_entries", "Entries in a table.");
    for (name, table) in tables {
        page.sample(&[("table", name)], table.entries as u64);
    }
    page.begin(Kind::Gauge, "table_bytes", "The memory that a table's entries count for.");
    for (name, table) in tables {
        page.sample(&[("table", name)], table.bytes as u64);
    }
    page.begin(Kind::Gauge, "table_capacity_bytes", "The bound on that memory.");
    for (name, table) in tables {
        page.sample(&[("table", name)], table.capacity as u64);
    }
}

fn describe_faces(status: &Status, page: &mut Page) {
    page.single(Kind::Gauge, "faces", "Open faces.", status.faces.len() as u64);
    let faces = || status.faces.iter().take(MAX_FACES).map(|face| (face.id.to_string(), face));
    page.begin(Kind::Gauge, "face_info", "Where an open face leads.");
    for (id, face) in faces() {
        let scope = if face.local { "local" } else { "non-local" };
        page.sample(&[("face", &id), ("uri", &face.uri), ("scope", scope)], 1);
    }
    page.begin(Kind::Counter, "face_packets", "Packets on one face.");
    for (id, face) in faces() {
        for (direction, traffic) in [("in", face.received), ("out", face.sent)] {
            let counts =
                [("interest", traffic.interests), ("data", traffic.data), ("nack", traffic.nacks)];
            for (kind, count) in counts {
                page.sample(&[("face", &id), ("direction", direction), ("type", kind)], count);
            }
        }
    }
    page.begin(Kind::Counter, "face_bytes", "Bytes on one face, without link headers.");
    for (id, face) in faces() {
        page.sample(&[("face", &id), ("direction", "in")], face.received.bytes);
        page.sample(&[("face", &id), ("direction", "out")], face.sent.bytes);
    }
}
