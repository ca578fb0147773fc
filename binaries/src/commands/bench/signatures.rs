//! `ndnseal bench signatures`: each algorithm, as the library offers it.

use std::hint::black_box;
use std::iter;
use std::time::{Duration, Instant};

use ndnseal_security::{Algorithm, Fault, PrivateKey, PublicKey};
use serde_json::{Value, json};

use super::timing::{Until, in_turns};
use super::workload::sample;
use super::{machine, time};
use crate::failure::{Failure, Result};
use crate::output::{self, Output};

/// With one message the number of ML-DSA's signing attempts is luck, so this many are signed,
/// unless they would take longer than [`SIGNING_TIME`].
const MESSAGES: usize = 1000;
const SIGNING_TIME: Duration = Duration::from_secs(3);
/// For every other mean.
const OTHER_TIME: Duration = Duration::from_millis(100);
/// Each mean is taken in this many turns, so that noise falls on all algorithms alike.
const TURNS: usize = 10;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The algorithms to compare; repeatable [default: all]
    #[arg(long, visible_alias = "algorithm", value_delimiter = ',', value_parser = super::signing_algorithm)]
    alg: Vec<Algorithm>,
    /// Bytes in a message, at most 256MiB; repeatable
    #[arg(long, value_delimiter = ',', default_value = "32,8KiB,1MiB,100MiB", value_parser = super::size)]
    size: Vec<usize>,
    /// Threads for hashing long messages, which only the BLAKE3 variants can use
    #[arg(long, value_name = "NUMBER", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    threads: u8,
}

pub(super) fn run(mut args: Args, output: &Output) -> Result {
    if args.alg.is_empty() {
        args.alg.extend(Algorithm::ALL.iter().filter(|alg| alg.signature_type().is_some()));
    }
    let (machine, heading) = machine::describe(args.threads);
    // People get each table as it is ready, and scripts get one object at the end.
    let say = |text: String| {
        if output.is_json() {
            return Ok(());
        }
        output.result(&Value::Null, text)
    };
    say(format!(
        "{heading}\nEach time is a mean; \"signed\" counts the messages behind \"sign\"."
    ))?;

    let longest = args.size.iter().copied().max().unwrap_or(0);
    let data = sample(longest + MESSAGES);
    let mut results = Vec::new();
    for &size in &args.size {
        let rows = machine::on_threads(args.threads, output, || measure(&args.alg, &data, size))?;
        let header =
            ["algorithm", "new key", "sign", "verify", "decode and verify", "signed", "signature"];
        let cells = iter::once(header.map(String::from)).chain(rows.iter().map(Row::cells));
        say(format!("\nMessages of {}\n{}", output::size(size as u64), output::table(1, cells)))?;
        results.extend(rows.iter().map(|row| row.json(size)));
    }
    if output.is_json() {
        output.result(&output::joined(machine, &json!({"results": results})), "")?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    NewKey,
    Sign,
    Verify,
    DecodeAndVerify,
}

const OPERATIONS: [Operation; 4] =
    [Operation::NewKey, Operation::Sign, Operation::Verify, Operation::DecodeAndVerify];

/// One algorithm at one message size. The arrays follow [`OPERATIONS`].
struct Row {
    key: PrivateKey,
    /// Of message 0.
    signature: Vec<u8>,
    calls: [usize; 4],
    spent: [Duration; 4],
}

/// Message `i` is the `size` bytes of `data` from offset `i`.
fn measure(algorithms: &[Algorithm], data: &[u8], size: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for &algorithm in algorithms {
        let key = PrivateKey::generate(algorithm)?;
        let signature = key.sign(&data[..size])?;
        let mut row = Row { key, signature, calls: [0; 4], spent: [Duration::ZERO; 4] };
        for operation in OPERATIONS {
            row.calls[operation as usize] = row.affordable_calls(operation, data, size)?;
        }
        rows.push(row);
    }
    in_turns(rows.len(), Until::Rounds(TURNS), |row, turn| rows[row].take_turn(turn, data, size))?;
    Ok(rows)
}

impl Row {
    /// Makes this turn's share of the calls of each operation.
    fn take_turn(&mut self, turn: usize, data: &[u8], size: usize) -> Result {
        for operation in OPERATIONS {
            let calls = self.calls[operation as usize];
            let started = Instant::now();
            for i in turn * calls / TURNS..(turn + 1) * calls / TURNS {
                self.call(operation, data, size, i)?;
            }
            self.spent[operation as usize] += started.elapsed();
        }
        Ok(())
    }

    fn call(&self, operation: Operation, data: &[u8], size: usize, i: usize) -> Result {
        let algorithm = self.key.algorithm();
        let public = self.key.public_key();
        let verify = |key: &PublicKey| {
            if key.verify(black_box(&data[..size]), &self.signature) {
                return Ok(());
            }
            let message = format!("{algorithm} refused its own signature; please report this");
            Err(Failure::new(Fault::Verification, message))
        };
        match operation {
            Operation::NewKey => drop(black_box(PrivateKey::generate(algorithm)?)),
            Operation::Sign => drop(black_box(self.key.sign(&data[i..][..size])?)),
            Operation::Verify => verify(public)?,
            Operation::DecodeAndVerify => {
                verify(&PublicKey::from_bytes(algorithm, public.as_bytes())?)?;
            }
        }
        Ok(())
    }

    /// How many calls there is time for, judged by the fastest of a few.
    fn affordable_calls(&self, operation: Operation, data: &[u8], size: usize) -> Result<usize> {
        let started = Instant::now();
        let mut fastest = Duration::MAX;
        for i in 0..5 {
            let call = Instant::now();
            self.call(operation, data, size, i)?;
            fastest = fastest.min(call.elapsed());
            if started.elapsed() >= OTHER_TIME {
                break;
            }
        }
        if operation == Operation::Sign && fastest * MESSAGES as u32 <= SIGNING_TIME {
            return Ok(MESSAGES);
        }
        Ok((OTHER_TIME.div_duration_f64(fastest) as usize).clamp(1, MESSAGES))
    }

    fn means(&self) -> [Duration; 4] {
        std::array::from_fn(|i| self.spent[i] / self.calls[i] as u32)
    }

    fn cells(&self) -> [String; 7] {
        let [new_key, sign, verify, decode_and_verify] = self.means().map(time);
        let algorithm = self.key.algorithm();
        let signed = self.calls[Operation::Sign as usize];
        let len = format!("{} B", self.signature.len());
        [algorithm.to_string(), new_key, sign, verify, decode_and_verify, signed.to_string(), len]
    }

    fn json(&self, size: usize) -> Value {
        let [new_key, sign, verify, decode_and_verify] = self.means().map(|t| t.as_secs_f64());
        json!({
            "algorithm": self.key.algorithm().to_string(),
            "size": size,
            "new_key_seconds": new_key,
            "sign_seconds": sign,
            "verify_seconds": verify,
            "decode_and_verify_seconds": decode_and_verify,
            "messages_signed": self.calls[Operation::Sign as usize],
            "signature_size": self.signature.len(),
        })
    }
}
