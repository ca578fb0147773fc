//! Adding and removing remotes. The rest of the file stays as it was written, comments included.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_files::place::side_file;
use ndnseal_files::read::folder_of;
use ndnseal_files::{Context, FileLock};
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Trust};

use super::{RemoteError, RemotesFile, parse};
use crate::{AtomicFile, Error, SourceUri};

/// Another editor holds the lock only while it writes a small file.
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// A remote that is to be stored.
#[derive(Clone)]
#[non_exhaustive]
pub struct NewRemote {
    /// The names that it is for.
    pub prefix: Name,
    /// Each certificate to trust, followed by its issuers. They are copied into the file.
    pub anchors: Vec<Vec<Certificate>>,
    /// The sources as the user wrote them, with any passwords.
    pub connect: Vec<String>,
    /// PEM files of authorities for TLS. Only their paths are stored.
    pub tls_ca: Vec<PathBuf>,
    /// Whether it may replace another remote for the same prefix.
    pub replace: bool,
}

impl std::fmt::Debug for NewRemote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewRemote").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

impl From<Name> for NewRemote {
    fn from(prefix: Name) -> Self {
        Self {
            prefix,
            anchors: Vec::new(),
            connect: Vec::new(),
            tls_ca: Vec::new(),
            replace: false,
        }
    }
}

impl RemotesFile {
    /// Stores `remote`. Adding the very same one again changes nothing.
    pub fn add(&self, remote: &NewRemote) -> Result<(), Error> {
        let (prefix, path) = (remote.prefix.clone(), self.path.clone());
        let trust = Trust::new(remote.anchors.iter().filter_map(|chain| chain.first().cloned()));
        if !trust.may_verify(&prefix) {
            return Err(RemoteError::OtherIdentity { prefix }.into());
        }
        let has_secret =
            remote.connect.iter().any(|it| it.contains("://") && it.contains(['@', '?']));
        if has_secret && self.is_public {
            return Err(RemoteError::PublicSecret { path }.into());
        }
        let table = remote.to_toml()?;
        self.edit(&remote.prefix, |text, lines| {
            match lines {
                Some(lines) if remote.replace || text[lines.clone()].lines().eq(table.lines()) => {
                    text.replace_range(lines, &table);
                }
                Some(_) => return Err(RemoteError::Exists { path, prefix }),
                None if text.trim().is_empty() => *text = table,
                None => *text = format!("{}\n\n{table}", text.trim_end()),
            }
            Ok(())
        })
    }

    /// Removes the remote for exactly `prefix`.
    pub fn remove(&self, prefix: &Name) -> Result<(), Error> {
        let absent = RemoteError::Absent { path: self.path.clone(), prefix: prefix.clone() };
        if !self.path.exists() {
            return Err(absent.into());
        }
        self.edit(prefix, |text, lines| {
            let lines = lines.ok_or(absent)?;
            *text =
                [&text[..lines.start], text[lines.end..].trim_start_matches(['\r', '\n'])].concat();
            Ok(())
        })
    }

    /// Lets `change` edit the file's text, in which it is told the lines of the table for `prefix`.
    fn edit(
        &self,
        prefix: &Name,
        change: impl FnOnce(&mut String, Option<Range<usize>>) -> Result<(), RemoteError>,
    ) -> Result<(), Error> {
        let folder = folder_of(&self.path);
        fs::create_dir_all(folder).doing("create", folder)?;
        let _lock = self.lock()?;
        let mut text = parse::read_text(&self.path)?;
        let table = parse::tables(&self.path, &text)?.into_iter().find(|it| it.prefix == *prefix);
        let lines = table.map(|table| whole_lines(&text, table.span));
        change(&mut text, lines)?;
        parse::tables(&self.path, &text)?;
        Ok(AtomicFile::holding(
            &self.path,
            if self.is_public { 0o644 } else { 0o600 },
            text.as_bytes(),
        )?
        .replace()?)
    }

    fn lock(&self) -> Result<FileLock, Error> {
        Ok(FileLock::wait(&side_file(&self.path, ".lock")?, &self.path, LOCK_WAIT)?)
    }
}

impl NewRemote {
    /// Its table. Paths are made absolute, since the file is read from any working directory.
    fn to_toml(&self) -> Result<String, Error> {
        let absolute = |path: &Path| {
            let found =
                path.canonicalize().or_else(|_| std::path::absolute(path)).doing("read", path)?;
            let text = found.into_os_string().into_string();
            text.map_err(|_| std::io::Error::other("its path is not UTF-8")).doing("store", path)
        };
        let source = |text: &String| match text.parse::<SourceUri>()?.folder() {
            Some(folder) => Ok(absolute(folder)?),
            None => Ok::<_, Error>(text.trim().into()),
        };
        let authority =
            |path: &PathBuf| path.metadata().doing("read", path).and_then(|_| absolute(path));
        let fields: [(_, Vec<String>); 3] = [
            ("connect", self.connect.iter().map(source).collect::<Result<_, _>>()?),
            ("tls_ca", self.tls_ca.iter().map(authority).collect::<Result<_, _>>()?),
            ("anchors", self.anchors.iter().map(|chain| Certificate::write_chain(chain)).collect()),
        ];
        let mut table = format!("[{}]\n", toml::Value::from(self.prefix.to_string()));
        for (key, values) in fields.into_iter().filter(|(_, values)| !values.is_empty()) {
            table += &format!("{key} = {}\n", toml::Value::from(values));
        }
        Ok(table)
    }
}

/// `span`, widened to the start of its first line and past the end of its last.
fn whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
    start..text[span.end..].find('\n').map_or(text.len(), |at| span.end + at + 1)
}
