//! The TLS set-up that `https://` and `wss://` share. What ndnseal accepts does not rest on TLS.

#![forbid(unsafe_code)]

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig,
    SignatureScheme,
};
use zeroize::Zeroizing;

/// For a client that trusts the certificates in the PEM files `authorities`, beside the system's.
///
/// A file that holds no certificate is an error of the kind `InvalidInput`.
pub fn client_config(authorities: &[PathBuf]) -> io::Result<ClientConfig> {
    let mut given = Vec::new();
    for path in authorities {
        given.append(&mut read_certificates(path)?);
    }
    let algorithms = provider().signature_verification_algorithms;
    let verifier = TlsVerifier { given, trusted: OnceLock::new(), algorithms };
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    // Despite the name, this is how rustls takes any verifier but its own.
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok(builder.with_no_client_auth())
}

/// For a server with these PEM files: its `certificate`, followed by its issuers', and its `key`.
pub fn server_config(certificate: &Path, key: &Path) -> io::Result<ServerConfig> {
    let private = PrivateKeyDer::from_pem_slice(&read_pem(key)?);
    let private = private.map_err(|_| unusable(key, "it holds no private key in PEM form"))?;
    let builder = ServerConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let chain = read_certificates(certificate)?;
    builder.with_no_client_auth().with_single_cert(chain, private).map_err(|it| unusable(key, it))
}

#[allow(deprecated, reason = "it is not post-quantum, and no trust rests on TLS")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read_pem(path)?).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(path, "it holds no certificate in PEM form"))
}

fn read_pem(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let unreadable =
        |it: io::Error| io::Error::new(it.kind(), format!("cannot read {path:?}: {it}"));
    let mut pem = Zeroizing::new(fs::read(path).map_err(unreadable)?);
    // PEM is ASCII, so this undoes UTF-16 and byte order marks, also in the middle of a bundle.
    pem.retain(|&byte| byte.is_ascii() && byte != 0);
    Ok(pem)
}

fn unusable(path: &Path, cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("cannot use {path:?}: {cause}"))
}

/// The usual checks, except that a server may present a trusted certificate itself.
#[derive(Debug)]
struct TlsVerifier {
    given: Vec<CertificateDer<'static>>,
    /// Those and the system's, which take a while to read, so they wait for the first handshake.
    trusted: OnceLock<(Vec<CertificateDer<'static>>, RootCertStore)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for TlsVerifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (trusted, roots) = self.trusted.get_or_init(|| {
            let mut trusted = rustls_native_certs::load_native_certs().certs;
            trusted.extend_from_slice(&self.given);
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            (trusted, roots)
        });
        let parsed = ParsedCertificate::try_from(presented)?;
        let algorithms = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, issuers, now, algorithms) {
            // `openssl req -x509` marks a certificate as an authority's, which rustls refuses from
            // a server. It has checked the dates by then.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if trusted.iter().any(|it| it[..] == presented[..]) => {}
            outcome => outcome?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
