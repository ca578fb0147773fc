//! Reading a file of remotes. Errors name a line and never quote one, since it may hold a password.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndnseal_files::read::folder_of;
use ndnseal_files::{Context, FileError};
use ndnseal_packet::Name;
use ndnseal_security::Trust;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{RemoteError, parse_name};
use crate::{Error, SourceUri};

/// Room for a thousand post-quantum anchors.
const MAX_FILE_LEN: u64 = 16 << 20;

/// One remote as a file has it. Its certificates are read only when they are needed.
#[derive(Clone, Debug)]
pub(super) struct Table {
    pub(super) prefix: Name,
    pub(super) connect: Vec<SourceUri>,
    pub(super) tls_ca: Vec<PathBuf>,
    pub(super) file: PathBuf,
    /// From the prefix to the end of the last value.
    pub(super) span: Range<usize>,
    /// Each with its line.
    anchors: Vec<(usize, Anchor)>,
}

#[derive(Clone, Debug)]
enum Anchor {
    Text(String),
    File(PathBuf),
}

impl Table {
    pub(super) fn trust(&self) -> Result<Trust, Error> {
        let add = |all: Trust, (line, anchor): &(usize, Anchor)| {
            let trust = match anchor {
                Anchor::Text(text) => Trust::read(text.as_bytes()).map_err(Error::from),
                Anchor::File(path) => read_bytes(path).and_then(|file| Ok(Trust::read(&file)?)),
            };
            let trust = trust.map_err(|error| invalid(&self.file, *line, error))?;
            Ok(all.with_anchors_of(&trust))
        };
        self.anchors.iter().try_fold(Trust::new([]), add)
    }
}

/// The text of the file at `path`, which is empty if there is none to be seen.
pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    if path.symlink_metadata().is_err() {
        return Ok(String::new());
    }
    let text = String::from_utf8(read_bytes(path)?).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        invalid(path, line, "this is not UTF-8; save the file in that encoding")
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes));
    if read.doing("read", path)? as u64 > MAX_FILE_LEN {
        return Err(FileError::Io("read", path.into(), ErrorKind::FileTooLarge.into()).into());
    }
    Ok(bytes)
}

/// The remotes in `text`, which is that of the file at `path`, in their order.
pub(super) fn tables(path: &Path, text: &str) -> Result<Vec<Table>, Error> {
    let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let parser = Parser { path, line_ends };
    let document = DeTable::parse(text).map_err(|error| {
        parser.invalid(error.span().unwrap_or_default(), error.message().replace('\n', "; "))
    })?;
    let tables = document
        .get_ref()
        .iter()
        .map(|(key, value)| parser.table(key.get_ref(), key.span(), value));
    let mut tables = tables.collect::<Result<Vec<_>, _>>()?;
    tables.sort_by_key(|table| table.span.start);
    let mut seen = std::collections::HashSet::new();
    match tables.iter().find(|table| !seen.insert(table.prefix.clone())) {
        Some(Table { prefix, span, .. }) => {
            Err(parser
                .invalid(span.clone(), format_args!("{prefix} has a table already; keep one")))
        }
        None => Ok(tables),
    }
}

struct Parser<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
}

impl Parser<'_> {
    fn table(
        &self,
        key: &str,
        span: Range<usize>,
        value: &Spanned<DeValue<'_>>,
    ) -> Result<Table, Error> {
        let is_name = key.starts_with('/') || key.starts_with("ndn:");
        let Some(fields) = value.get_ref().as_table().filter(|_| is_name) else {
            let problem =
                format_args!("{key:?} is not a remote; each is a table such as [\"/lab\"]");
            return Err(self.invalid(span, problem));
        };
        let mut table = Table {
            prefix: parse_name(key).map_err(|problem| self.invalid(span.clone(), problem))?,
            connect: Vec::new(),
            tls_ca: Vec::new(),
            file: self.path.into(),
            span,
            anchors: Vec::new(),
        };
        for (key, value) in fields {
            table.span.end = table.span.end.max(value.span().end);
            let name: &str = key.get_ref();
            if !["connect", "anchors", "trust", "tls_ca"].contains(&name) {
                let problem = format_args!(
                    "{name:?} is not a key; a remote has connect, anchors, trust and tls_ca"
                );
                return Err(self.invalid(key.span(), problem));
            }
            let items =
                value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| &items[..]);
            items.iter().try_for_each(|item| self.add(&mut table, name, item))?;
        }
        Ok(table)
    }

    fn add(&self, table: &mut Table, key: &str, item: &Spanned<DeValue<'_>>) -> Result<(), Error> {
        let Some(text) = item.get_ref().as_str() else {
            return Err(
                self.invalid(item.span(), format_args!("{key} takes a string, or a list of them"))
            );
        };
        let (line, path) = (self.line(item.span()), folder_of(self.path).join(text));
        match key {
            "connect" => {
                let is_folder =
                    text.parse::<SourceUri>().map_or(path.is_dir(), |it| it.folder().is_some());
                let source = if is_folder { path.to_string_lossy() } else { text.into() };
                table
                    .connect
                    .push(source.parse().map_err(|error| invalid(self.path, line, error))?);
            }
            "anchors" => table.anchors.push((line, Anchor::Text(text.into()))),
            "trust" => table.anchors.push((line, Anchor::File(path))),
            _ => table.tls_ca.push(path),
        }
        Ok(())
    }

    fn line(&self, span: Range<usize>) -> usize {
        self.line_ends.partition_point(|&end| end < span.start) + 1
    }

    fn invalid(&self, span: Range<usize>, problem: impl ToString) -> Error {
        invalid(self.path, self.line(span), problem)
    }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..offset]).count() + 1
}

fn invalid(path: &Path, line: usize, problem: impl ToString) -> Error {
    RemoteError::Invalid { path: path.into(), line, problem: problem.to_string() }.into()
}
