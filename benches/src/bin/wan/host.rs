//! A new network namespace whose only way out is a TUN device that we hold.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::{self, Command};
use std::{io, thread};

use nix::sched::{CloneFlags, unshare};
use tun_rs::{DeviceBuilder, SyncDevice};

const DEVICE: &str = "wan0";

/// The namespace has no name, so nothing is left of it however this process ends.
pub(crate) struct Host {
    namespace: File,
    pub(crate) device: SyncDevice,
}

impl Host {
    pub(crate) fn new(address: &'static str, mtu: u16) -> io::Result<Self> {
        // Only the thread that unshares enters the namespace, with the programs that it starts.
        let inside = thread::spawn(move || {
            unshare(CloneFlags::CLONE_NEWNET)?;
            let device = DeviceBuilder::new().name(DEVICE).mtu(mtu).build_sync()?;
            ip("link set lo up")?;
            ip(&format!("address add {address}/24 dev {DEVICE}"))?;
            // So long that only the emulated queue drops packets.
            ip(&format!("link set {DEVICE} txqueuelen 30000 up"))?;
            Ok(Self { namespace: File::open("/proc/thread-self/ns/net")?, device })
        });
        inside.join().expect("making a namespace does not panic")
    }

    /// What `nsenter --net=` takes.
    pub(crate) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.namespace.as_raw_fd())
    }
}

fn ip(arguments: &str) -> io::Result<()> {
    let status = Command::new("ip").args(arguments.split(' ')).status();
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(io::Error::other(format!("`ip {arguments}` failed"))),
        Err(error) => Err(io::Error::other(format!("cannot run iproute2's `ip`: {error}"))),
    }
}
