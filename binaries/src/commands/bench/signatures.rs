//! `ndnseal bench signatures`: each algorithm, as the library offers it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ndnseal_bench::{Table, Trial, Until, noise, wall_clock};
use ndnseal_security::{Algorithm, Fault, PrivateKey, PublicKey};
use serde_json::{Value, json};

use super::{describe_machine, on_threads, seconds};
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
const OPERATIONS: [&str; 4] = ["new_key", "sign", "verify", "decode_and_verify"];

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
    let (machine, heading) = describe_machine(args.threads);
    // People get each table as it is ready, and scripts get one object at the end.
    let say =
        |text: String| if output.is_json() { Ok(()) } else { output.result(&Value::Null, text) };
    say(format!(
        "{heading}\nEach time is a mean; \"signed\" counts the messages behind \"sign\"."
    ))?;

    let data = noise(args.size.iter().copied().max().unwrap_or(0) + MESSAGES);
    let mut results = Vec::new();
    for &size in &args.size {
        let rows = on_threads(args.threads, output, || measure(&args.alg, &data, size))?.rows;
        let mut shown = Table::default();
        for row in rows {
            shown.set(&row.name, "implementation", row.cells["implementation"].clone());
            for operation in OPERATIONS {
                let mean = row.number(&format!("{operation}_seconds")).map(seconds);
                shown.set(&row.name, &operation.replace('_', " "), mean);
            }
            shown.set(&row.name, "signed", row.cells["messages_signed"].clone());
            shown.set(&row.name, "signature", format!("{} B", row.cells["signature_size"]));
            results.push(output::joined(
                json!({"algorithm": row.name, "size": size}),
                &row.cells.into(),
            ));
        }
        say(format!("\nMessages of {}\n\n{shown}", output::size(size as u64)))?;
    }
    if output.is_json() {
        output.result(&output::joined(machine, &json!({"results": results})), "")?;
    }
    Ok(())
}

/// Message `i` is the `size` bytes of `data` from offset `i`.
fn measure(algorithms: &[Algorithm], data: &[u8], size: usize) -> Result<Table> {
    let mut keys = Vec::new();
    for &algorithm in algorithms {
        let key = PrivateKey::generate(algorithm)?;
        keys.push((algorithm.to_string(), key.sign(&data[..size])?, key));
    }
    let (mut trial, mut signed) = (Trial::default(), Vec::new());
    for (name, signature, key) in &keys {
        let (algorithm, public) = (key.algorithm(), key.public_key());
        let verify = move |key: &PublicKey| match key.verify(black_box(&data[..size]), signature) {
            true => Ok(()),
            false => Err(Failure::new(
                Fault::Verification,
                format_args!("{algorithm} refused its own signature; please report this"),
            )),
        };
        for operation in OPERATIONS {
            let call = move |i: usize| match operation {
                "new_key" => {
                    black_box(PrivateKey::generate(algorithm)).map(drop).map_err(Failure::from)
                }
                "sign" => black_box(key.sign(&data[i..][..size])).map(drop).map_err(Failure::from),
                "verify" => verify(public),
                _ => verify(&PublicKey::from_bytes(algorithm, public.as_bytes())?),
            };
            let calls = affordable_calls(operation, call)?;
            let column = format!("{operation}_seconds");
            let calls = trial.add_calls([name, &column], wall_clock, [calls, TURNS], call);
            signed.extend((operation == "sign").then_some(calls));
        }
    }
    let mut table = trial.table(Until::Rounds(TURNS), |times| times.mean)?;
    for ((name, signature, key), signed) in keys.iter().zip(signed) {
        table.set(name, "implementation", implementation(key.algorithm()));
        table.set(name, "messages_signed", signed);
        table.set(name, "signature_size", signature.len());
    }
    Ok(table)
}

/// The code behind an algorithm. Rows of one lattice core differ only by their hash.
fn implementation(algorithm: Algorithm) -> &'static str {
    use Algorithm::*;

    match algorithm {
        Ed25519 => "ed25519-dalek",
        EcdsaP256 => "p256",
        MlDsaB44 | MlDsaB65 | MlDsaB87 => "ndnseal-pq lattice core, BLAKE3",
        MlDsa44 | MlDsa65 | MlDsa87 => "ndnseal-pq lattice core, SHAKE",
        MlDsa44Ed25519 | MlDsa65Ed25519 => "ndnseal-pq with SHAKE, ed25519-dalek",
        _ => "ndnseal-pq",
    }
}

/// How many calls there is time for, judged by the fastest of a few.
fn affordable_calls(operation: &str, call: impl Fn(usize) -> Result) -> Result<usize> {
    let started = Instant::now();
    let mut fastest = Duration::MAX;
    for i in (0..5).take_while(|&i| i == 0 || started.elapsed() < OTHER_TIME) {
        let before = Instant::now();
        call(i)?;
        fastest = fastest.min(before.elapsed());
    }
    if operation == "sign" && fastest * MESSAGES as u32 <= SIGNING_TIME {
        return Ok(MESSAGES);
    }
    Ok((OTHER_TIME.div_duration_f64(fastest) as usize).clamp(1, MESSAGES))
}
