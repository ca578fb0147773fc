//! Where a key and its certificate are kept: STEM.key and STEM.cert.

use std::path::{Path, PathBuf};

use ndnseal_files::AtomicFile;
use ndnseal_security::{Certificate, PrivateKey};

use crate::ContentError;

/// The paths of a private key and of its certificate chain.
///
/// ```
/// # use ndnseal_content::KeyFiles;
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
/// # let now = std::time::SystemTime::now().into();
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
/// # let folder = tempfile::tempdir()?;
/// let files = KeyFiles::at(&folder.path().join("lab"));
/// files.write(signer.key(), None, signer.chain())?;
/// assert!(folder.path().join("lab.cert").exists());
/// assert!(files.write(signer.key(), None, signer.chain()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyFiles {
    /// STEM.key.
    pub key: PathBuf,
    /// STEM.cert.
    pub certificate: PathBuf,
}

impl KeyFiles {
    /// The files of `stem`, which may also be the path of either.
    pub fn at(stem: &Path) -> Self {
        let has_ours = stem.extension().is_some_and(|ours| ours == "key" || ours == "cert");
        let stem = if has_ours { stem.with_extension("") } else { stem.into() };
        let ending_in = |suffix| {
            let mut path = stem.clone().into_os_string();
            path.push(suffix);
            PathBuf::from(path)
        };
        Self { key: ending_in(".key"), certificate: ending_in(".cert") }
    }

    /// The first of the two paths that is taken.
    pub fn taken(&self) -> Option<&Path> {
        [&*self.key, &*self.certificate].into_iter().find(|path| path.symlink_metadata().is_ok())
    }

    /// Writes both files, the key for its owner alone. It replaces neither.
    pub fn write(
        &self,
        key: &PrivateKey,
        passphrase: Option<&[u8]>,
        chain: &[Certificate],
    ) -> Result<(), ContentError> {
        let pem = key.to_pem(passphrase)?;
        // Both are written before either is named, so that a full disk leaves neither.
        let key_file = AtomicFile::holding(&self.key, 0o600, pem.as_bytes())?;
        let certificate_file = AtomicFile::holding(
            &self.certificate,
            0o666,
            Certificate::write_chain(chain).as_bytes(),
        )?;
        key_file.keep_new()?;
        Ok(certificate_file.keep_new()?)
    }
}
