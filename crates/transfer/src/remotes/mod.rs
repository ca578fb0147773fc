//! Remotes: the anchors and sources that a user or a machine has stored for prefixes of names.

mod edit;
mod parse;

use std::path::PathBuf;

use ndnseal_packet::Name;
use ndnseal_security::Trust;

pub use self::edit::NewRemote;
use self::parse::Table;
use crate::{Error, SourceUri};

const FILE_NAME: &str = "remotes.toml";

/// Whom to trust for a name, and where to ask for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remote {
    /// The anchors.
    pub trust: Trust,
    /// The sources. None stands for the local forwarder.
    pub connect: Vec<SourceUri>,
    /// PEM files of the authorities that may certify the TLS of those sources.
    pub tls_ca: Vec<PathBuf>,
}

/// A TOML file with one table for each prefix. `docs/commands.md` describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemotesFile {
    path: PathBuf,
    /// Whether all users read it, so that it may hold no password.
    is_public: bool,
}

/// The remotes of some files. The longest prefix of a name applies, and of equal ones the first file's.
///
/// ```
/// # use ndnseal_transfer::*;
/// # let now = std::time::SystemTime::now().into();
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
/// # let folder = tempfile::tempdir()?;
/// let file = RemotesFile::at(folder.path().join("remotes.toml"));
/// let mut new = NewRemote::from("/lab".parse::<Name>()?);
/// new.anchors.push(signer.chain().to_vec());
/// new.connect.push("tcp://example.org".into());
/// file.add(&new)?;
///
/// let remote = Remotes::read([file])?.complete(&"/lab/data".parse()?, Remote::default())?;
/// assert_eq!(remote.connect[0].to_string(), "tcp://example.org:6363");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Remotes(Vec<Table>);

/// Why remotes cannot be read, changed or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum RemoteError {
    #[error("{path:?}, line {line}: {problem}")]
    Invalid { path: PathBuf, line: usize, problem: String },
    #[error(
        "nothing is trusted for {name}; give a certificate to trust, or store one with `ndnseal remote add`"
    )]
    NoAnchor { name: Name },
    #[error("none of the certificates can vouch for names under {prefix}; check the prefix")]
    OtherIdentity { prefix: Name },
    #[error(
        "{path:?} has another remote for {prefix}; remove that first, or force its replacement"
    )]
    Exists { path: PathBuf, prefix: Name },
    #[error("{path:?} has no remote for {prefix}; list the remotes to see where each is stored")]
    Absent { path: PathBuf, prefix: Name },
    #[error(
        "every user can read {path:?}, so a URL with a password or a query is not stored there"
    )]
    PublicSecret { path: PathBuf },
}

impl Default for Remote {
    fn default() -> Self {
        Self { trust: Trust::new([]), connect: Vec::new(), tls_ca: Vec::new() }
    }
}

impl Remote {
    /// Whether it has both anchors and sources, so that stored remotes would add nothing.
    pub fn is_complete(&self) -> bool {
        !self.trust.anchors().is_empty() && !self.connect.is_empty()
    }
}

impl RemotesFile {
    /// This user's file, in the place that the XDG Base Directory Specification gives for settings.
    pub fn of_user() -> Result<Self, Error> {
        let folder = ndnseal_files::xdg::folder("XDG_CONFIG_HOME", ".config");
        Ok(Self::at(folder.ok_or(Error::NoHome("XDG_CONFIG_HOME"))?.join(FILE_NAME)))
    }

    /// The file for all users: in `/etc/ndnseal`, or the folder that `NDNSEAL_SYSTEM_CONFIG` names.
    pub fn of_machine() -> Self {
        let named = std::env::var_os("NDNSEAL_SYSTEM_CONFIG").filter(|it| !it.is_empty());
        let folder = PathBuf::from(named.unwrap_or("/etc/ndnseal".into()));
        Self { path: folder.join(FILE_NAME), is_public: true }
    }

    /// The file at `path`, which only its owner may read once it has been made.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), is_public: false }
    }

    /// Where it is, or would be.
    pub fn path(&self) -> &std::path::Path {
        &self.path
    }
}

impl Remotes {
    /// Those of this user, and then those of the machine.
    pub fn load() -> Result<Self, Error> {
        Self::read(RemotesFile::of_user().into_iter().chain([RemotesFile::of_machine()]))
    }

    /// Those of `files`. One that does not exist has none.
    pub fn read(files: impl IntoIterator<Item = RemotesFile>) -> Result<Self, Error> {
        let mut tables = Vec::new();
        for file in files {
            tables.extend(parse::tables(&file.path, &parse::read_text(&file.path)?)?);
        }
        Ok(Self(tables))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The prefix of the remote that applies to `name`.
    pub fn prefix_for(&self, name: &Name) -> Option<&Name> {
        self.table_for(name).map(|table| &table.prefix)
    }

    /// `given`, with the anchors or the sources of the remote for `name` if it has none of its own.
    pub fn complete(&self, name: &Name, mut given: Remote) -> Result<Remote, Error> {
        if let Some(table) = self.table_for(name) {
            if given.trust.anchors().is_empty() {
                given.trust = table.trust()?;
            }
            if given.connect.is_empty() {
                given.connect.clone_from(&table.connect);
                given.tls_ca.extend_from_slice(&table.tls_ca);
            }
        }
        if given.trust.anchors().is_empty() {
            return Err(RemoteError::NoAnchor { name: name.clone() }.into());
        }
        Ok(given)
    }

    /// Each remote, with its prefix and the file that it is in.
    pub fn list(&self) -> Result<Vec<(Name, PathBuf, Remote)>, Error> {
        let describe = |table: &Table| {
            let (connect, tls_ca) = (table.connect.clone(), table.tls_ca.clone());
            let remote = Remote { trust: table.trust()?, connect, tls_ca };
            Ok((table.prefix.clone(), table.file.clone(), remote))
        };
        self.0.iter().map(describe).collect()
    }

    fn table_for(&self, name: &Name) -> Option<&Table> {
        let applicable = self.0.iter().rev().filter(|table| name.starts_with(&table.prefix));
        applicable.max_by_key(|table| table.prefix.len())
    }
}

/// A name as users write it, which may be an `ndn://` URL. As in fsspec's URLs, and unlike in NDN's
/// own, no host comes first: `ndn://lab/data` is `/lab/data`.
///
/// ```
/// assert_eq!(ndnseal_transfer::parse_name("ndn://lab/data")?.to_string(), "/lab/data");
/// assert!(ndnseal_transfer::parse_name("ndn://lab/data@3").is_err());
/// # Ok::<(), String>(())
/// ```
pub fn parse_name(text: &str) -> Result<Name, String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let path = match text.split_at_checked("ndn://".len()) {
        // In a file system's URL, `@` may be a version, a tag or part of a file's name.
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("ndn://") && path.contains('@') => {
            return Err("a URL with @ is not a name; write /NAME/v=3 for a version, and give a tag apart from the name".into());
        }
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("ndn://") => &format!("/{path}"),
        _ => text,
    };
    path.parse().map_err(|error: ndnseal_packet::UriError| error.to_string())
}
