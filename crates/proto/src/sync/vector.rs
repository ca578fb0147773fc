//! The state vector of State Vector Sync v3, and its wire form.

use std::collections::BTreeMap;

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, DecodeError, Name, types};

const STATE_VECTOR: u32 = 201;
const STATE_VECTOR_ENTRY: u32 = 202;
const SEQ_NO_ENTRY: u32 = 210;
const BOOTSTRAP_TIME: u32 = 212;
const SEQ_NO: u32 = 214;

/// The most bytes that an entry takes beside its name's components.
const ENTRY_OVERHEAD: usize = 30;

/// One run of a member of a sync group. Each run counts its announcements from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    /// Its name.
    pub name: Name,
    /// When the run began, in Unix seconds.
    pub bootstrap_time: u64,
}

impl Member {
    /// The most bytes that it adds to an encoded vector.
    pub(super) fn max_len(&self) -> usize {
        self.name.value().len() + ENTRY_OVERHEAD
    }
}

/// The highest sequence number of each member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateVector(BTreeMap<Member, u64>);

impl StateVector {
    /// The highest number of `member`, which is 0 if it has announced nothing.
    pub fn get(&self, member: &Member) -> u64 {
        self.0.get(member).copied().unwrap_or(0)
    }

    /// The members with their numbers, in the canonical order of names.
    pub fn iter(&self) -> impl Iterator<Item = (&Member, u64)> {
        self.0.iter().map(|(member, &number)| (member, number))
    }

    /// Raises the number of `member` to `number`, unless it is that high already.
    pub fn raise(&mut self, member: &Member, number: u64) {
        if number > self.get(member) {
            self.0.insert(member.clone(), number);
        }
    }

    /// Reads the vector with which `content` starts. Extensions may follow it.
    pub fn decode(content: &[u8]) -> Result<Self, DecodeError> {
        let mut vector = Self::default();
        let mut entries = Reader::new(Reader::new(content).expect(STATE_VECTOR)?.value);
        while !entries.is_empty() {
            let mut entry = Reader::new(entries.expect(STATE_VECTOR_ENTRY)?.value);
            let name = Name::from_value(Bytes::copy_from_slice(entry.expect(types::NAME)?.value))?;
            while !entry.is_empty() {
                let run = Reader::new(entry.expect(SEQ_NO_ENTRY)?.value);
                let [time, number] = run.fields([BOOTSTRAP_TIME, SEQ_NO])?;
                let member = Member { name: name.clone(), bootstrap_time: time.integer()? };
                vector.raise(&member, number.integer()?);
            }
        }
        Ok(vector)
    }

    /// The StateVector element.
    pub fn encode(&self) -> Vec<u8> {
        let runs = Vec::from_iter(self.iter());
        let mut entries = Vec::new();
        for runs in runs.chunk_by(|(a, _), (b, _)| a.name == b.name) {
            tlv::put_nested(&mut entries, STATE_VECTOR_ENTRY, |out| {
                tlv::put(out, types::NAME, runs[0].0.name.value());
                for &(member, number) in runs {
                    tlv::put_nested(out, SEQ_NO_ENTRY, |out| {
                        tlv::put_integer(out, BOOTSTRAP_TIME, member.bootstrap_time);
                        tlv::put_integer(out, SEQ_NO, number);
                    });
                }
            });
        }
        let mut wire = Vec::new();
        tlv::put(&mut wire, STATE_VECTOR, &entries);
        wire
    }
}
