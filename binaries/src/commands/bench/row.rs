//! One case, measured, and its fields in JSON and CSV.

use serde_json::{Map, Value, json};

use super::grid::{Case, Setting};
use super::network::Counts;
use super::samples::Summary;
use crate::output;

pub(super) struct Row {
    pub(super) case: Case,
    pub(super) segments: u64,
    /// By each consumer.
    pub(super) segments_fetched: usize,
    pub(super) produce: Summary,
    pub(super) consume: Summary,
    pub(super) open: Summary,
    pub(super) end_to_end: Summary,
    pub(super) latency: Summary,
    /// Of the fastest run from end to end.
    pub(super) counts: Counts,
}

impl Row {
    /// Bytes of content a second, of all consumers together, in a run that takes `seconds`.
    pub(super) fn throughput(&self, seconds: f64) -> f64 {
        self.counts.content_bytes as f64 / seconds
    }

    pub(super) fn segment_bytes(&self) -> u64 {
        self.counts.segments.bytes_sent + self.counts.segments.bytes_received
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.counts.total_bytes_sent + self.counts.total_bytes_received
    }

    /// One flat object, whose fields are the same in every row.
    pub(super) fn json(&self) -> Value {
        let mut fields = Map::new();
        for setting in Setting::ALL {
            fields.insert(setting.field().into(), setting.value(&self.case));
        }
        fields.insert("segments".into(), self.segments.into());
        fields.insert("segments_fetched".into(), self.segments_fetched.into());
        add_times(&mut fields, "produce", &self.produce);
        add_times(&mut fields, "consume", &self.consume);
        add_times(&mut fields, "open", &self.open);
        add_times(&mut fields, "end_to_end", &self.end_to_end);

        let Self { latency, counts, .. } = self;
        let rest = json!({
            "throughput_bytes_per_second": self.throughput(self.end_to_end.median),
            "latency_p50_seconds": latency.median,
            "latency_p90_seconds": latency.p90,
            "latency_p99_seconds": latency.p99,
            "latency_max_seconds": latency.most,
            "latency_samples": latency.count,
            "content_bytes": counts.content_bytes,
            "bytes_sent": counts.segments.bytes_sent,
            "bytes_received": counts.segments.bytes_received,
            "total_bytes_sent": counts.total_bytes_sent,
            "total_bytes_received": counts.total_bytes_received,
            "retransmissions": counts.segments.retransmissions,
            "cache_hits": counts.forwarding.cache_hits,
            "aggregated": counts.forwarding.aggregated,
            "forwarder_verified": counts.forwarding.verified,
            "segments_served": counts.forwarding.from_producer,
        });
        output::joined(fields.into(), &rest)
    }
}

fn add_times(fields: &mut Map<String, Value>, stage: &str, times: &Summary) {
    fields.insert(format!("{stage}_seconds"), times.least.into());
    fields.insert(format!("{stage}_p10_seconds"), times.p10.into());
    fields.insert(format!("{stage}_median_seconds"), times.median.into());
    fields.insert(format!("{stage}_p90_seconds"), times.p90.into());
    fields.insert(format!("{stage}_max_seconds"), times.most.into());
    fields.insert(format!("{stage}_mean_seconds"), times.mean.into());
    fields.insert(format!("{stage}_stddev_seconds"), times.deviation.into());
    fields.insert(format!("{stage}_runs"), times.count.into());
}

/// A header and a line for each of `objects`, which are flat and have the same fields.
pub(super) fn csv(objects: &[Value]) -> String {
    let objects: Vec<_> = objects.iter().filter_map(Value::as_object).collect();
    let header: Vec<_> = objects[0].keys().map(String::as_str).collect();
    let mut text = header.join(",") + "\n";
    for object in objects {
        text += &object.values().map(csv_cell).collect::<Vec<_>>().join(",");
        text += "\n";
    }
    text
}

/// Quoted as RFC 4180 says.
fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.contains([',', '"', '\r', '\n']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        Value::String(text) => text.clone(),
        number => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_with_a_comma_or_a_quote_is_quoted() {
        let rows = [json!({"cpu": "A, \"B\"", "none": null, "time": 0.5})];
        assert_eq!(csv(&rows), "cpu,none,time\n\"A, \"\"B\"\"\",,0.5\n");
    }
}
