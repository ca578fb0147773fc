//! TLS for `wss://` faces.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ServerConfig};
use rustls_platform_verifier::Verifier;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use zeroize::Zeroizing;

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
            let cause = "wss:// needs a TLS certificate and its key (--tls-cert and --tls-key)";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        };
        let private = PrivateKeyDer::from_pem_slice(without_bom(&read(key)?));
        let private = private.map_err(|_| unusable(key, "it holds no private key in PEM form"))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(certificates(certificate)?, private)
            .map_err(|error| unusable(key, error))?;
        Ok(Arc::new(config).into())
    }

    pub(crate) fn connector(&self) -> io::Result<TlsConnector> {
        let mut authorities = Vec::new();
        for path in &self.authorities {
            authorities.extend(certificates(path)?);
        }
        let verifier = Verifier::new_with_extra_roots(authorities, provider());
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            // Despite the name, this is how rustls takes the system's verifier.
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier.map_err(io::Error::other)?))
            .with_no_client_auth();
        Ok(Arc::new(config).into())
    }
}

/// Puts in words the two refusals that a self-made certificate meets, which rustls gives as codes.
pub(super) fn explain(error: io::Error) -> io::Error {
    use rustls::CertificateError::{Other, UnknownIssuer};
    let cause = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(UnknownIssuer)) => {
            "no trusted authority issued its TLS certificate (name one with --tls-ca)"
        }
        Some(rustls::Error::InvalidCertificate(Other(_))) => {
            "its TLS certificate is unfit for a server, as one with CA:TRUE is"
        }
        _ => return error,
    };
    io::Error::new(error.kind(), cause)
}

#[allow(deprecated, reason = "it is not post-quantum, and no trust rests on TLS")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(without_bom(&read(path)?)).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(path, "it holds no certificate in PEM form"))
}

fn read(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    fs::read(path).map(Zeroizing::new).map_err(|error| unusable(path, error))
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("cannot use {path:?}: {cause}"))
}
