//! Links: one line with all that a receiver needs, which a shell takes without quotes.
//!
//! The form is `ndnseal:NAME[@TAG],ANCHOR,SOURCE[,SOURCE...]`, alone or as the fragment of a URL.

use std::fmt;
use std::str::FromStr;

use base64ct::{Base64UrlUnpadded, Encoding};
use ndnseal_packet::{Bytes, Name};
use ndnseal_security::{Certificate, PublicationName};

const SCHEME: &str = "ndnseal:";
/// A link comes from someone else, so it must not point at the receiver's own sockets, folders or
/// buckets.
const SOURCE_SCHEMES: [&str; 10] =
    ["https", "http", "wss", "ws", "tcp", "tcp4", "tcp6", "udp", "udp4", "udp6"];
const MAX_SOURCES: usize = 8;
const MAX_LEN: usize = 4096;

/// A publication, where to fetch it, and which anchor must vouch for it.
///
/// ```
/// use ndnseal_format::link::Link;
///
/// let anchor = "A".repeat(42) + "AIA2xhYggDS0VZCAFr";
/// let text = format!("ndnseal:/lab/data@stable,{anchor},https://example.org/repo");
/// let link: Link = format!("https://example.org/page#{text}").parse()?;
/// assert_eq!(link.name().to_string(), "/lab/data");
/// assert_eq!(link.anchor_key_name().to_string(), "/lab/KEY/k");
/// assert_eq!(link.to_string(), text);
/// # Ok::<(), ndnseal_format::link::LinkError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    name: Name,
    tag: Option<String>,
    anchor_digest: [u8; 32],
    anchor_key_name: Name,
    sources: Vec<String>,
}

/// Why a link cannot be read or made. No message quotes a source, which may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// It is not in the form of a link.
    #[error("the link is cut short or altered; copy all of it again")]
    Malformed,
    /// A source is not on the network.
    #[error("a link's sources must be https, http, wss, ws, tcp or udp addresses")]
    LocalSource,
    /// A source has a part that could be a secret, or that the link's form cannot hold.
    #[error(
        "a link's source cannot have a password, a query, a comma, a space or a non-ASCII character"
    )]
    UnfitSource,
    /// There is no source, or there are too many.
    #[error("a link has 1 to {MAX_SOURCES} sources, and at most {MAX_LEN} characters")]
    Size,
    /// The anchor's identity is not a prefix of the name.
    #[error("the link's anchor cannot vouch for its name")]
    OutsideAnchor,
}

impl Link {
    /// A link to `name`, which may end in a version, or else to the version that `tag` points to.
    pub fn new(
        name: Name,
        tag: Option<String>,
        anchor: &Certificate,
        sources: Vec<String>,
    ) -> Result<Self, LinkError> {
        let anchor_key_name = anchor.key_name().clone();
        Self { name, tag, anchor_digest: digest(anchor), anchor_key_name, sources }.checked()
    }

    /// Whether `text` is meant as a link, and not as a name.
    pub fn is_meant(text: &str) -> bool {
        body(text).is_some()
    }

    /// The publication, with or without a version.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The name without its version.
    pub fn prefix(&self) -> Name {
        PublicationName::parse(&self.name).map_or(self.name.clone(), |it| it.prefix().clone())
    }

    /// The tag that chooses the version, if there is one.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The URIs to fetch from.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// The name under which sources are asked for the anchor.
    pub fn anchor_key_name(&self) -> &Name {
        &self.anchor_key_name
    }

    /// Whether `certificate` is, byte for byte, the anchor that the link was made with.
    pub fn is_anchor(&self, certificate: &Certificate) -> bool {
        digest(certificate) == self.anchor_digest
    }

    fn checked(self) -> Result<Self, LinkError> {
        let is_key_name = Certificate::key_name_in(&self.anchor_key_name)
            .is_some_and(|key_name| key_name == self.anchor_key_name);
        let is_tag = |tag: &str| !tag.is_empty() && is_plain(tag);
        let has_version = PublicationName::parse(&self.name).is_some();
        if !is_key_name
            || PublicationName::check_prefix(&self.prefix()).is_err()
            || self.tag().is_some_and(|tag| has_version || !is_tag(tag))
        {
            return Err(LinkError::Malformed);
        }
        if !self.name.starts_with(&self.anchor_key_name.prefix(self.anchor_key_name.len() - 2)) {
            return Err(LinkError::OutsideAnchor);
        }
        if !(1..=MAX_SOURCES).contains(&self.sources.len()) || self.to_string().len() > MAX_LEN {
            return Err(LinkError::Size);
        }
        for source in &self.sources {
            if !source.split_once("://").is_some_and(|(it, _)| SOURCE_SCHEMES.contains(&it)) {
                return Err(LinkError::LocalSource);
            }
            if !is_plain(source) {
                return Err(LinkError::UnfitSource);
            }
        }
        Ok(self)
    }
}

impl FromStr for Link {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        if text.len() > 2 * MAX_LEN {
            return Err(LinkError::Size);
        }
        let parse = || {
            let mut parts = body(text)?.split(',');
            let subject = parts.next()?;
            let (name, tag) =
                subject.split_once('@').map_or((subject, None), |(name, tag)| (name, Some(tag)));
            let anchor = Base64UrlUnpadded::decode_vec(parts.next()?).ok()?;
            let (digest, key_name) = anchor.split_first_chunk()?;
            Some(Self {
                name: name.parse().ok()?,
                tag: tag.map(String::from),
                anchor_digest: *digest,
                anchor_key_name: Name::from_value(Bytes::copy_from_slice(key_name)).ok()?,
                sources: parts.map(String::from).collect(),
            })
        };
        parse().filter(|link| !link.sources.is_empty()).ok_or(LinkError::Malformed)?.checked()
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", self.name)?;
        if let Some(tag) = &self.tag {
            write!(f, "@{tag}")?;
        }
        let anchor = [&self.anchor_digest, self.anchor_key_name.value()].concat();
        write!(f, ",{},{}", Base64UrlUnpadded::encode_string(&anchor), self.sources.join(","))
    }
}

/// What follows the scheme, in a bare link or in the fragment of a page's URL.
fn body(text: &str) -> Option<&str> {
    let text = text.trim_start_matches('\u{feff}').trim();
    text.split_once('#').map_or(text, |(_, fragment)| fragment).strip_prefix(SCHEME)
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~%/:[]+=".contains(c))
}

fn digest(certificate: &Certificate) -> [u8; 32] {
    blake3::hash(certificate.packet().wire()).into()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ndnseal_security::{Algorithm, PrivateKey, Signer, Timestamp};

    use super::*;

    fn anchor(seed: u8) -> Certificate {
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[seed; 32]).unwrap();
        let (identity, now) = ("/lab".parse().unwrap(), Timestamp::from_unix(1_800_000_000));
        Signer::self_signed(key, &identity, now, Duration::from_secs(60))
            .unwrap()
            .certificate()
            .clone()
    }

    fn link(name: &str, source: &str) -> Result<Link, LinkError> {
        Link::new(name.parse().unwrap(), None, &anchor(1), vec![source.into()])
    }

    #[test]
    fn a_link_reads_back_whatever_its_name_holds_and_knows_only_its_own_anchor() {
        let made = link("/lab/a,b@c#d e/v=3", "wss://[::1]:443/ws/").unwrap();
        let read: Link = format!(" https://example.org/page#{made}\r\n").parse().unwrap();
        assert_eq!(read, made);
        assert!(read.is_anchor(&anchor(1)) && !read.is_anchor(&anchor(2)));
    }

    #[test]
    fn a_link_holds_no_secret_and_points_at_nothing_of_the_receiver() {
        for source in ["unix:///run/nfd.sock", "s3://bucket/a", "/srv/repo", "file:///srv"] {
            assert_eq!(link("/lab/a", source), Err(LinkError::LocalSource));
        }
        for source in ["https://ann:secret@host", "https://host/?token=1", "https://host/$(id)"] {
            assert_eq!(link("/lab/a", source), Err(LinkError::UnfitSource));
        }
        assert_eq!(link("/other", "tcp://host"), Err(LinkError::OutsideAnchor));
    }

    #[test]
    fn a_link_that_is_cut_before_its_source_is_refused() {
        let text = link("/lab/data", "tcp://host").unwrap().to_string();
        for len in 0..text.len() - "//host".len() {
            assert!(text[..len].parse::<Link>().is_err(), "{}", &text[..len]);
        }
    }
}
