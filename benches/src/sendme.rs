//! sendme, which sends a file over QUIC and verifies each chunk against a BLAKE3 root.
//!
//! It has no switch for its look-ups of addresses in the public DNS. So it runs only on a [`Host`],
//! from which no route leads out.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use crate::Result;
use crate::lab::{Lab, Process};
use crate::network::Host;

pub(crate) const ROW: &str = "sendme";
/// Where the receiver puts the lab's `file`.
pub(crate) const COPY: &str = "receiver/file";

const OPTIONS: &str = "--relay disabled --no-progress";

pub(crate) struct Sender<'a> {
    lab: &'a Lab,
    _process: Process,
    ticket: String,
}

impl<'a> Sender<'a> {
    /// Offers the lab's `file` at `address`, and waits until it is hashed.
    pub(crate) fn start(lab: &'a Lab, host: &Host, address: &str) -> Result<Self> {
        // Each end keeps a store in the folder that it runs in.
        lab.remove("sender receiver")?;
        lab.run("mkdir sender receiver")?;
        let send = format!("{host} sendme send ../file {OPTIONS} --magic-ipv4-addr {address}:4433");
        let mut command = lab.command(&send);
        command.current_dir(lab.path("sender")).stdout(File::create(lab.path("ticket"))?);
        let mut process = lab.spawn(&mut command)?;
        let ticket = || {
            let text = fs::read_to_string(lab.path("ticket")).ok()?;
            let (ticket, _) = text.split_once("sendme receive ")?.1.split_once('\n')?;
            Some(ticket.trim().to_owned())
        };
        process.wait_until(|| ticket().is_some())?;
        Ok(Self { lab, _process: process, ticket: ticket().ok_or("sendme gave no ticket")? })
    }

    /// The command that fetches the file to [`COPY`].
    pub(crate) fn receiver(&self, host: &Host) -> Command {
        let mut command =
            self.lab.command(&format!("{host} sendme receive {} {OPTIONS}", self.ticket));
        command.current_dir(self.lab.path("receiver")).stdout(Stdio::null());
        command
    }

    /// The bytes of content that an interrupted receiver has verified and stored.
    pub(crate) fn bytes_received(&self) -> Result<u64> {
        let found = self.lab.run("find receiver -name *.data")?;
        let mut bytes = 0;
        for path in found.lines() {
            // The file may be sparse.
            bytes += 512 * fs::metadata(self.lab.path(path))?.blocks();
        }
        if bytes == 0 {
            return Err("sendme stored nothing, or its store has changed its layout".into());
        }
        Ok(bytes)
    }
}
