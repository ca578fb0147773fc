//! Two hosts in network namespaces, which reach each other and nothing else.

use std::fmt;
use std::process::Stdio;

use crate::lab::{Lab, Process};
use crate::{Result, build};

pub(crate) const SERVER: &str = "192.0.2.1";
const LINK: &str = "--rate 100 --rtt 50 --queue 50";

/// The hosts and the emulated link between them, for as long as this lives.
pub(crate) struct Network {
    _wan: Process,
    pub(crate) server: Host,
    pub(crate) client: Host,
}

/// It displays as the words that run a command there.
pub(crate) struct Host {
    namespace: String,
}

impl Network {
    /// Builds the link's program, and puts it in `lab`.
    pub(crate) fn install(lab: &Lab) -> Result {
        let wan = build("-p ndnseal-benches --features wan --bin wan")?;
        Ok(std::os::unix::fs::symlink(wan, lab.path("wan"))?)
    }

    /// `loss` is a percentage, such as `0.1%`.
    pub(crate) fn new(lab: &Lab, loss: &str) -> Result<Self> {
        let mut command =
            lab.command(&format!("./wan {LINK} --loss {}", loss.trim_end_matches('%')));
        // `cat` ends with its input, so with this process at the latest.
        command.args(["sh", "-c", "echo $WAN_SERVER $WAN_CLIENT; exec cat"]);
        let mut wan = lab.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let line = wan.first_line()?;
        let (server, client) = line.trim().split_once(' ').ok_or("`wan` named no namespaces")?;
        let [server, client] = [server, client].map(|path| Host { namespace: path.into() });
        Ok(Self { _wan: wan, server, client })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nsenter --net={}", self.namespace)
    }
}
