//! TLS for `wss://` faces.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_rustls::{TlsAcceptor, TlsConnector, rustls};

/// The PEM files that a `wss://` face uses. They are read for each connection, so a renewed
/// certificate needs no restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TlsFiles {
    /// Authorities that may certify a server, beside the system's.
    pub authorities: Vec<PathBuf>,
    /// A listener's certificate, followed by its issuers'.
    pub certificate: Option<PathBuf>,
    /// A listener's private key.
    pub key: Option<PathBuf>,
}

impl TlsFiles {
    pub(crate) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let (Some(certificate), Some(key)) = (&self.certificate, &self.key) else {
            let cause = "wss:// needs a TLS certificate and its key";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        };
        Ok(Arc::new(ndnseal_tls::server_config(certificate, key).map_err(invalid_input)?).into())
    }

    pub(crate) fn connector(&self) -> io::Result<TlsConnector> {
        Ok(Arc::new(ndnseal_tls::client_config(&self.authorities).map_err(invalid_input)?).into())
    }
}

/// Marks an error as one of the files, so that the advice is not about the address.
fn invalid_input(error: io::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, error.to_string())
}

/// Puts in words the two refusals that a self-made certificate meets, which rustls gives as codes.
pub(super) fn explain(error: io::Error) -> io::Error {
    use rustls::CertificateError::{Other, UnknownIssuer};
    let cause = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(UnknownIssuer)) => {
            "no trusted authority issued its TLS certificate"
        }
        Some(rustls::Error::InvalidCertificate(Other(_))) => {
            "its TLS certificate is self-made and not trusted, or is unfit for a server"
        }
        _ => return error,
    };
    io::Error::new(error.kind(), cause)
}
