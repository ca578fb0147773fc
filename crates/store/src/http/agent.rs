//! The HTTP client's settings: whose certificates it trusts, and which proxy it uses.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fs};

use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Proxy, ProxyProtocol};

use super::error::WebError;
use crate::store::StoreError;

/// Idle connections that are kept: as many as a directory of small files keeps busy.
const MAX_IDLE: usize = 32;

/// A client for each scheme, made when it is first needed: the system's certificates take a while.
pub(super) struct Agents {
    authorities: Vec<Certificate<'static>>,
    silence: Duration,
    plain: OnceLock<Result<Agent, WebError>>,
    secure: OnceLock<Result<Agent, WebError>>,
}

impl Agents {
    /// They trust the PEM files `authorities` beside the system's, and give up after `silence`.
    pub(super) fn new(authorities: &[PathBuf], silence: Duration) -> Result<Self, StoreError> {
        let mut certificates = Vec::new();
        for path in authorities {
            certificates.append(&mut read_authorities(path)?);
        }
        Ok(Self {
            authorities: certificates,
            silence,
            plain: OnceLock::new(),
            secure: OnceLock::new(),
        })
    }

    pub(super) fn get(&self, is_secure: bool) -> Result<&Agent, WebError> {
        let agent = if is_secure { &self.secure } else { &self.plain };
        agent.get_or_init(|| self.build(is_secure)).as_ref().map_err(Clone::clone)
    }

    fn build(&self, is_secure: bool) -> Result<Agent, WebError> {
        let proxy = proxy_from_environment(is_secure)?;
        let mut roots = self.authorities.clone();
        if is_secure || proxy.as_ref().is_some_and(|it| it.protocol() == ProxyProtocol::Https) {
            let system = rustls_native_certs::load_native_certs().certs;
            roots.extend(system.iter().map(|der| Certificate::from_der(der).to_owned()));
        }
        #[allow(deprecated, reason = "it is not post-quantum, and no trust rests on TLS")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy)
            .user_agent(concat!("ndnseal/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            // The site follows them, since one may change the scheme, and with it the proxy.
            .max_redirects(0)
            .max_idle_connections(MAX_IDLE)
            .max_idle_connections_per_host(MAX_IDLE)
            .timeout_connect(Some(self.silence))
            .timeout_per_read(Some(self.silence))
            .timeout_per_write(Some(self.silence));
        Ok(config.build().new_agent())
    }
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate<'static>>, StoreError> {
    let pem = fs::read(path).map_err(StoreError::io("read", path))?;
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    let certificates: Vec<_> = parse_pem(&pem).filter_map(certificate).collect();
    if certificates.is_empty() {
        return Err(WebError::NoAuthority { path: path.into() }.into());
    }
    Ok(certificates)
}

/// Reads the variables as curl does. The HTTP client's own reading ignores the scheme.
fn proxy_from_environment(is_secure: bool) -> Result<Option<Proxy>, WebError> {
    // Not HTTP_PROXY, which under CGI is a request's to set.
    let own: &[_] = if is_secure { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    let chosen = first_set(own).or_else(|| first_set(&["all_proxy", "ALL_PROXY"]));
    let Some((variable, value)) = chosen else { return Ok(None) };
    let is_http = |it: &Proxy| matches!(it.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    let proxy = Proxy::new(&value).ok().filter(is_http).ok_or(WebError::Proxy { variable })?;

    let mut builder = Proxy::builder(proxy.protocol()).host(proxy.host()).port(proxy.port());
    if let Some(username) = proxy.username() {
        builder = builder.username(username).password(proxy.password().unwrap_or_default());
    }
    let (_, exceptions) = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    for exception in exceptions.split([',', ' ']).filter(|exception| !exception.is_empty()) {
        let domain = exception.trim_start_matches('.');
        builder = builder.no_proxy(domain).no_proxy(&format!(".{domain}"));
    }
    builder.build().map(Some).map_err(|_| WebError::Proxy { variable })
}

fn first_set(variables: &[&'static str]) -> Option<(&'static str, String)> {
    let value = |variable| env::var(variable).ok().filter(|value| !value.is_empty());
    variables.iter().find_map(|&variable| Some((variable, value(variable)?)))
}
