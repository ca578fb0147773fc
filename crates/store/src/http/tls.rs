//! Whose TLS certificates are trusted. What ndnseal accepts does not rest on them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::error::WebError;
use crate::store::StoreError;

/// Trusts the certificates in the PEM files `authorities` beside the system's.
pub(super) fn configure(authorities: &[PathBuf]) -> Result<ClientConfig, StoreError> {
    let mut given = Vec::new();
    for path in authorities {
        given.append(&mut read_certificates(path)?);
    }
    #[allow(deprecated, reason = "it is not post-quantum, and no trust rests on TLS")]
    let provider = rustls::crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { given, trusted: OnceLock::new(), algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider));
    let builder = builder.with_safe_default_protocol_versions().map_err(WebError::setup)?;
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let mut pem = fs::read(path).map_err(StoreError::io("read", path))?;
    // PEM is ASCII, so this undoes UTF-16 and byte order marks, also in the middle of a bundle.
    pem.retain(|&byte| byte.is_ascii() && byte != 0);
    match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(WebError::NoAuthority { path: path.into() }.into()),
    }
}

/// The usual checks, except that a server may present a trusted certificate itself.
#[derive(Debug)]
struct Verifier {
    given: Vec<CertificateDer<'static>>,
    /// Those and the system's, which take a while to read, so they wait for the first handshake.
    trusted: OnceLock<(Vec<CertificateDer<'static>>, RootCertStore)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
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
