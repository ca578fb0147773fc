//! A whole file from a repository on nginx, beside curl: on loopback, and across an emulated link.

use std::path::Path;

use crate::lab::{Lab, SIGN, summary};
use crate::network::{Network, SERVER};
use crate::results::Results;
use crate::timing::{Until, in_turns};
use crate::{Result, nginx};

pub(crate) const LOOPBACK: &str = "1 GiB on loopback";
pub(crate) const LINK: &str = "128 MiB across 100 Mbit/s, 50 ms";
pub(crate) const OURS: &str = "ndnseal, s";
pub(crate) const CURL: &str = "curl, s";

pub(crate) fn whole_files(ndnseal: &Path, results: &mut Results) -> Result {
    let lab = Lab::in_memory(ndnseal)?;
    Network::install(&lab)?;
    results.set_note("web", &lab.file_system()?);

    for (row, mib, rounds) in [(LOOPBACK, 1024, 7), (LINK, 128, 3)] {
        let object = store(&lab, mib)?;
        let runs = in_turns(2, Until::Rounds(rounds), |tool, _| {
            // New hosts each time, since the kernel remembers what it learns of a path.
            let network = Network::new(&lab, "0%")?;
            let _nginx = nginx::start(&lab, &network.server, "sendfile on;")?;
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
            let seconds = lab.time(&format!("{host} {fetch} -o copy"))?;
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
