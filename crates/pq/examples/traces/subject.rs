//! The traced program. It prints the back end and the marker's address, and then the name of each
//! piece of work that it runs between two calls of the marker.

use std::hint::black_box;
use std::process::ExitCode;

use ndnseal_pq::probes::{self, SECRET_LEN};

pub(crate) fn run() -> ExitCode {
    let mut rng = fastrand::Rng::with_seed(204);
    let mut secrets = [0, 0xff, 0x80, 0, 0].map(|byte| [byte; SECRET_LEN]);
    rng.fill(&mut secrets[3]);
    rng.fill(&mut secrets[4]);
    println!("{}\n{}", ndnseal_pq::backend(), trace_marker as fn() as usize);
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    crate::stepper::wait_for_tracer();

    let mut names = Vec::new();
    let mut measure = |name: &'static str, work: &mut dyn FnMut()| {
        names.push(name);
        trace_marker();
        work();
        trace_marker();
    };
    // Every secret lies at the same address in its turn.
    let place = &mut [0; SECRET_LEN];
    for secret in secrets {
        *place = secret;
        probe(black_box(place), &mut measure);
    }
    println!("{}", names.join("\n"));
    ExitCode::SUCCESS
}

#[inline(never)]
fn probe(secret: &[u8; SECRET_LEN], measure: probes::Measure<'_>) {
    probes::run(ndnseal_pq::backend(), secret, measure);
    measure("planted branch", &mut || {
        if secret[0] == 0 {
            black_box(secret);
        }
    });
    measure("planted index", &mut || {
        black_box(black_box(secret)[usize::from(secret[0])]);
    });
}

#[inline(never)]
fn trace_marker() {
    black_box("marker");
}
