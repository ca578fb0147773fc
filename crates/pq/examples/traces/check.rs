//! Comparing the traces of each kernel on the different secrets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::listing::Listing;
use crate::stepper::{AARCH64, Step, X86_64};

/// The names of the leaks that must be found start with this.
const CONTROL: &str = "planted";

/// What one instruction shows to a cache or a branch predictor.
#[derive(PartialEq)]
struct Event {
    /// Its place in the listing.
    instruction: u64,
    address_parts: Vec<u64>,
}

type Trace = Vec<Event>;

pub(crate) fn run(aarch64_build: Option<&str>) -> ExitCode {
    let (program, architecture) = match aarch64_build {
        Some(path) => (PathBuf::from(path), &AARCH64),
        None => (std::env::current_exe().expect("the path of this program"), &X86_64),
    };
    let listing = Listing::of(&program, architecture);
    let (steps, output) = (architecture.trace)(&program);
    let mut lines = output.lines();
    let backend = lines.next().unwrap();
    let marker = lines.next().unwrap().parse().unwrap();
    let names: Vec<&str> = lines.collect();
    let traces = between_markers(&steps, marker, &listing);
    assert_eq!(traces.len(), names.len(), "one trace for each piece of work");

    let mut kernels: BTreeMap<&str, Vec<Trace>> = BTreeMap::new();
    for (name, trace) in names.into_iter().zip(traces) {
        kernels.entry(name).or_default().push(trace);
    }
    let mut passed = true;
    for (name, traces) in kernels {
        let leak = first_difference(&traces);
        match leak {
            Some(at) => println!("{name} on {backend}: differs at {at:x}: {}", listing.text(at)),
            None => println!("{name} on {backend}: {} instructions, all alike", traces[0].len()),
        }
        passed &= leak.is_some() == name.starts_with(CONTROL);
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The steps from each odd call of the marker, which runs at `marker`, to the next call.
fn between_markers(steps: &[Step], marker: u64, listing: &Listing) -> Vec<Trace> {
    let event = |step: &Step| {
        let instruction = step.counter.wrapping_sub(marker).wrapping_add(listing.marker);
        let registers = listing.address_registers(instruction);
        Event { instruction, address_parts: registers.iter().map(|&r| step.registers[r]).collect() }
    };
    let runs = steps.split(|step| step.counter == marker).skip(1).step_by(2);
    runs.map(|steps| steps.iter().map(event).collect()).collect()
}

/// The first instruction at which some trace parts from the first one.
fn first_difference(traces: &[Trace]) -> Option<u64> {
    // All traces end in the same call, so one that is shorter has differed before its end.
    let pairs = traces[1..].iter().flat_map(|other| traces[0].iter().zip(other));
    pairs.filter(|(ours, theirs)| ours != theirs).map(|(ours, _)| ours.instruction).next()
}
