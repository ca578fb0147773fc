//! Fetching from an S3 server, beside rclone. `.ci/with-s3` starts the server.

use ndnseal_bench::Trial;

use crate::lab::{Lab, SIGN, installed};
use crate::{Bench, Result};

pub(super) fn fetch(bench: &mut Bench) -> Result {
    let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    if !endpoint.starts_with("http://127.0.0.1:") || !installed(&["rclone"]) {
        eprintln!("warning: the bucket is left out, since this does not run in .ci/with-s3");
        return Ok(());
    }
    let lab = Lab::in_memory(bench)?;
    let prefix = format!("lab-data/bench-{}", std::process::id());
    let rclone = format!("rclone --s3-provider SeaweedFS --s3-env-auth --s3-endpoint {endpoint}");
    lab.noise("file", bench.amount(1024))?;
    lab.run(&format!("ndnseal repo add file --repo s3://{prefix}/r {SIGN}"))?;
    lab.run(&format!("{rclone} copy file :s3:{prefix}/plain"))?;

    let get = format!("ndnseal get /bench/file --trust bench.cert --connect s3://{prefix}/r");
    let copy = format!("{rclone} copy :s3:{prefix}/plain/file copy");
    let mut trial = Trial::default();
    for (column, line, fetched) in [
        ("ndnseal, s", format!("{get} -o copy"), "copy"),
        ("rclone, s", copy.clone(), "copy/file"),
        ("rclone `--ignore-checksum`, s", format!("{copy} --ignore-checksum"), "copy/file"),
    ] {
        let lab = &lab;
        trial.add("1 GiB on loopback", column, move |_| {
            lab.forget("copy")?;
            let seconds = lab.time(&line)?;
            lab.run(&format!("cmp file {fetched}")).map(|_| seconds)
        });
    }
    *bench.results.table("bucket") = trial.table(bench.rounds(5), |times| times.median)?;
    bench.conditions.push("SeaweedFS on the same cores, copies on tmpfs".into());
    Ok(())
}
