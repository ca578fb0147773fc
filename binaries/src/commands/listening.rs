//! The options that say where a command serves.

use std::path::PathBuf;

use ndnseal_net::{FaceUri, Frontend, NodeConfig, TlsFiles};

use crate::failure::Result;

#[derive(Debug, clap::Args)]
pub(super) struct Listening {
    /// Serve here, with a built-in forwarder: unix:///path, or tcp://, udp://, ws:// or wss:// with host:port; repeatable
    #[arg(long, value_name = "URI", conflicts_with = "connect")]
    listen: Vec<FaceUri>,
    #[command(flatten)]
    tls: ListenerTls,
    /// Serve through this forwarder [default: the local one]
    #[arg(long, value_name = "URI")]
    connect: Option<FaceUri>,
}

impl Listening {
    pub(super) fn has_own_forwarder(&self) -> bool {
        !self.listen.is_empty()
    }

    /// Needs a runtime. `config` is for the built-in forwarder.
    pub(super) fn frontend(&self, config: NodeConfig) -> Result<Frontend> {
        let mut listen = self.listen.clone();
        self.tls.apply_to(&mut listen);
        Ok(Frontend::new(listen, self.connect.clone(), config)?)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct ListenerTls {
    /// The TLS certificate for wss://, followed by those of its issuers
    #[arg(long, value_name = "FILE.pem", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of that certificate
    #[arg(long, value_name = "FILE.pem", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl ListenerTls {
    pub(super) fn apply_to(&self, uris: &mut [FaceUri]) {
        let mut files = TlsFiles::default();
        (files.certificate, files.key) = (self.tls_cert.clone(), self.tls_key.clone());
        for uri in uris {
            *uri = uri.clone().with_tls(&files);
        }
    }
}
