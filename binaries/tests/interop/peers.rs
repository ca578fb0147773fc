//! Starting real NFD and ndnd, with multicast off.

use std::fs;

use crate::lab::{Lab, Process, eventually};

/// Keeps a program of ndn-cxx away from the key database.
pub(crate) const MEMORY_KEYCHAIN: [(&str, &str); 2] =
    [("NDN_CLIENT_PIB", "pib-memory:"), ("NDN_CLIENT_TPM", "tpm-memory:")];

const NFD_CONF: &str = "
log {
  default_level WARN
}
face_system {
  unix {
    path SOCKET
  }
  tcp {
    port 6363
    enable_v6 no
  }
  udp {
    port 6363
    enable_v6 no
    mcast no
  }
}
authorizations {
  authorize {
    certfile any
    privileges {
      faces
      fib
      cs
      strategy-choice
    }
  }
}
rib {
  RIB
  localhost_security {
    trust-anchor {
      type any
    }
  }
}
";

const NDND_CONF: &str = "
core: {log_level: ERROR}
faces:
  udp: {enabled_unicast: true, enabled_multicast: false, port_unicast: 6363}
  tcp: {enabled: true, port_unicast: 6363}
  unix: {enabled: true, socket_path: SOCKET}
  websocket: {enabled: false}
  http3: {enabled: false}
mgmt: {allow_localhop: true}
";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Peer {
    Nfd,
    Ndnd,
}

impl Peer {
    /// Starts the forwarder at `@local` and on port 6363.
    pub(crate) fn start(self, lab: &Lab) -> Process {
        self.start_with(lab, "")
    }

    /// With more settings in NFD's section `rib`.
    pub(crate) fn start_nfd_with(lab: &Lab, rib: &str) -> Process {
        Self::Nfd.start_with(lab, rib)
    }

    fn start_with(self, lab: &Lab, rib: &str) -> Process {
        let (conf, start, probe) = match self {
            Self::Nfd => (NFD_CONF, "nfd --config peer.conf", "nfdc route list"),
            Self::Ndnd => (NDND_CONF, "ndnd fw run peer.conf", "ndnd fw route-list"),
        };
        let conf = conf.replace("RIB", rib).replace("SOCKET", lab.path("local").to_str().unwrap());
        fs::write(lab.path("peer.conf"), conf).unwrap();
        let mut process = lab.spawn(&mut lab.command(start));
        eventually("the peer answers", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "`{start}` has ended");
            // NFD aborts if nfdc has the key database locked when it starts.
            lab.command(probe)
                .envs(MEMORY_KEYCHAIN)
                .output()
                .unwrap()
                .status
                .success()
                .then_some(())
        });
        process
    }

    pub(crate) fn add_route(self, lab: &Lab, uri: &str) {
        match self {
            Self::Nfd => {
                lab.run(&format!("nfdc face create {uri}"));
                lab.run(&format!("nfdc route add /lab {uri}"))
            }
            Self::Ndnd => lab.run(&format!("ndnd fw route-add prefix=/lab face={uri}")),
        };
    }
}
