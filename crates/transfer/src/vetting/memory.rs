//! The newest lists and attestations that a consumer has seen, kept from one run to the next.
//!
//! A file is `NAME/SIGNER-VERSION`, with hashes for the first two. Writers need no lock, since each
//! adds its own version and deletes only lower ones.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, RevocationList, Statement, Trust};

use crate::Error;
use crate::error::Context;
use crate::storage::AtomicFile;
use crate::unix::read::{Links, open_regular};

/// Where a consumer keeps lists and attestations, so that it never goes back to older ones. The
/// default keeps nothing.
///
/// What it holds gets no trust. A file that cannot be read or written is a warning.
///
/// ```
/// # use ndnseal_security::{Algorithm, PrivateKey, RevocationList, Signer, Trust};
/// # let now = std::time::SystemTime::now().into();
/// # let day = std::time::Duration::from_secs(86_400);
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, day)?;
/// # let folder = tempfile::tempdir()?;
/// let memory = ndnseal_transfer::Memory::in_folder(folder.path());
/// let list = RevocationList::sign(&signer, None, &[], now, day)?;
/// memory.remember(&list);
///
/// let trust = memory.with_lists(&Trust::new([signer.certificate().clone()]), &[]);
/// assert_eq!(trust.lists()[0].name(), list.name());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Memory {
    folder: Option<PathBuf>,
    /// For the lists that came in files.
    given: Option<PathBuf>,
}

impl Memory {
    /// A memory in `folder`, which is made when there is first something to keep.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), given: None }
    }

    /// The memory that all of this user's consumers share, the program `ndnseal` among them.
    ///
    /// It is in the place that the XDG Base Directory Specification gives for state.
    pub fn of_user() -> Self {
        let absolute =
            |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let state =
            absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
        let place = |folder| Some(state.as_ref()?.join("ndnseal").join(folder));
        Self { folder: place("seen"), given: place("given") }
    }

    /// `trust` with `list`, which the user gave, or with a later version that they have given before.
    ///
    /// Only [`of_user`](Self::of_user) keeps these. They are apart from what the network gave, and
    /// count only beside a list of the same issuer, so leaving a list out still means what it says.
    pub fn with_given(&self, trust: &Trust, list: RevocationList) -> Trust {
        let given = self.given.as_ref().map_or_else(Self::default, Self::in_folder);
        given.remember(&list);
        let mut trust = trust.with_list(list.clone());
        for earlier in given.recall::<RevocationList>(list.name().prefix()) {
            if earlier.name().version() > list.name().version() {
                tracing::warn!(
                    "{} is older than {}, which was given before and is used",
                    list.name(),
                    earlier.name()
                );
            }
            trust = trust.with_list(earlier);
        }
        trust
    }

    /// `trust` with the remembered lists of its anchors and of the keys in `chain`.
    pub fn with_lists(&self, trust: &Trust, chain: &[Certificate]) -> Trust {
        let names = trust.anchors().iter().chain(chain).map(RevocationList::name_for);
        let lists = names.flat_map(|name| self.recall(&name));
        lists.fold(trust.clone(), |trust, list| trust.with_list(list))
    }

    /// Keeps `statement` in place of its signer's earlier versions, unless it has a later one.
    pub fn remember(&self, statement: &Statement) {
        let Some(folder) = self.folder_of(statement.name().prefix()) else { return };
        if let Err(error) = store(&folder, statement) {
            tracing::warn!("a later run may go back behind {}: {error}", statement.name());
        }
    }

    /// The lists or attestations called `name`: the latest of each signer, in no order.
    pub fn recall<T: TryFrom<Statement>>(&self, name: &Name) -> Vec<T> {
        let Some(folder) = self.folder_of(name) else { return Vec::new() };
        let mut found = Vec::new();
        for kept in files_in(&folder) {
            match read(&kept.path) {
                Ok(statement) if statement.name().prefix() == name => {
                    found.extend(T::try_from(statement).ok());
                }
                Ok(_) => {}
                // A later version has taken its place meanwhile.
                Err(Error::Io(_, _, error)) if error.kind() == ErrorKind::NotFound => {
                    return self.recall(name);
                }
                Err(error) => tracing::warn!("{:?} is not used; delete it: {error}", kept.path),
            }
        }
        found
    }

    fn folder_of(&self, name: &Name) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(short_hash(name.value())))
    }
}

struct Kept {
    path: PathBuf,
    signer: String,
    version: u64,
}

fn store(folder: &Path, statement: &Statement) -> Result<(), Error> {
    let signer = short_hash(statement.chain()[0].public_key().as_bytes());
    let version = statement.name().version();
    let mut own = files_in(folder);
    own.retain(|kept| kept.signer == signer);
    if own.iter().any(|kept| kept.version >= version && read(&kept.path).is_ok()) {
        return Ok(());
    }
    fs::create_dir_all(folder).doing("create", folder)?;
    let mut file = AtomicFile::create(&folder.join(format!("{signer}-{version}")), 0o644)?;
    file.write(&statement.to_file())?;
    file.replace()?;
    for older in own.iter().filter(|kept| kept.version < version) {
        // Another process may have been first, and one that stays does no harm.
        let _ = fs::remove_file(&older.path);
    }
    Ok(())
}

/// A folder that cannot be listed has none, and writing to it will say why.
fn files_in(folder: &Path) -> Vec<Kept> {
    let parse = |entry: fs::DirEntry| {
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        let name = entry.file_name().into_string().ok()?;
        let (signer, version) = name.split_once('-')?;
        let version = version.parse().ok().filter(|_| !signer.starts_with('.'))?;
        Some(Kept { path: entry.path(), signer: signer.into(), version })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(parse).collect()
}

fn read(path: &Path) -> Result<Statement, Error> {
    let (file, _) = open_regular(path, Links::Keep).doing("read", path)?;
    let mut bytes = Vec::new();
    file.take(Statement::MAX_FILE_LEN as u64).read_to_end(&mut bytes).doing("read", path)?;
    Ok(Statement::read(&bytes)?)
}

fn short_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].into()
}
