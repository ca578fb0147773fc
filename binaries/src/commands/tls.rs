//! The certificate with which a command listens at `wss://`.

use std::path::PathBuf;

use ndnseal_net::{FaceUri, TlsFiles};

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
