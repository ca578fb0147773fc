//! A whole file from a repository on nginx, beside curl: on loopback, and across an emulated link.

use std::fs;
use std::path::Path;

use crate::lab::{Lab, Process, SIGN, summary};
use crate::loss::{Network, SERVER};
use crate::results::Results;
use crate::timing::{Until, in_turns};
use crate::{Result, build};

pub(crate) const LOOPBACK: &str = "1 GiB on loopback";
pub(crate) const LINK: &str = "128 MiB across 100 Mbit/s, 50 ms";
pub(crate) const OURS: &str = "ndnseal, s";
pub(crate) const CURL: &str = "curl, s";

const NGINX: &str = "daemon off; master_process off; pid nginx.pid; events {}
http { access_log off; sendfile on; server { listen 80; root .; } }";

pub(crate) fn whole_files(ndnseal: &Path, results: &mut Results) -> Result {
    let wan = build("-p ndnseal-benches --features wan --bin wan")?;
    let lab = Lab::in_memory(ndnseal)?;
    std::os::unix::fs::symlink(wan, lab.path("wan"))?;
    fs::write(lab.path("nginx.conf"), NGINX)?;
    results.set_note("web", &lab.file_system()?);

    for (row, mib, rounds) in [(LOOPBACK, 1024, 7), (LINK, 128, 3)] {
        let object = store(&lab, mib)?;
        let runs = in_turns(2, Until::Rounds(rounds), |tool, _| {
            // New hosts each time, since the kernel remembers what it learns of a path.
            let network = Network::new(&lab, "0%")?;
            let _nginx = start_nginx(&lab, &network)?;
            let (host, address) = match row {
                LOOPBACK => (&network.server, "127.0.0.1"),
                _ => (&network.client, SERVER),
            };
            let fetch = match tool {
                0 => format!(
                    "ndnseal get /bench/file --trust bench.cert --connect http://{address}/r"
                ),
                _ => format!("curl --silent --fail http://{address}/{object}"),
            };
            let seconds = lab.time(&format!("{host} env no_proxy=* {fetch} -o copy"))?;
            lab.run(&format!("cmp copy {object}"))?;
            lab.remove("copy").map(|()| seconds)
        })?;
        for (column, times) in [OURS, CURL].into_iter().zip(runs) {
            let [_, median] = summary(times);
            results.set("web", row, column, median);
        }
    }
    Ok(())
}

/// Makes the repository `r` of one file, and returns the path of its content there.
fn store(lab: &Lab, mib: u64) -> Result<String> {
    lab.remove("r")?;
    lab.noise("file", mib)?;
    lab.run(&format!("ndnseal repo add file --repo r {SIGN}"))?;
    lab.remove("file")?;
    Ok(lab.run("find r/objects -size +1M")?.trim().into())
}

fn start_nginx(lab: &Lab, network: &Network) -> Result<Process> {
    let host = &network.server;
    let mut command = lab.command(&format!("{host} nginx -e stderr -c nginx.conf -p"));
    let mut nginx = lab.spawn(command.arg(lab.path("")))?;
    let probe = format!("{host} curl --silent --fail --head --noproxy * http://127.0.0.1/r/index");
    nginx.wait_until(|| lab.run(&probe).is_ok())?;
    Ok(nginx)
}
