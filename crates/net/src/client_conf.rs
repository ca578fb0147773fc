//! Finding the local forwarder by ndn-cxx's conventions.

use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::{env, fs};

use crate::{Error, FaceUri};

const VARIABLE: &str = "NDN_CLIENT_TRANSPORT";

const DEFAULT: &str = if cfg!(target_os = "linux") {
    "unix:///run/nfd/nfd.sock"
} else {
    "unix:///var/run/nfd/nfd.sock"
};

/// The sample file has about 2 KiB.
const MAX_FILE_LEN: u64 = 1 << 20;

pub(crate) fn local_forwarder() -> Result<FaceUri, Error> {
    let home = env::var_os("HOME").map(|home| PathBuf::from(home).join(".ndn"));
    let folders = home.into_iter().chain(["/usr/local/etc/ndn", "/etc/ndn"].map(PathBuf::from));
    find(env::var_os(VARIABLE).map(|value| value.to_string_lossy().into_owned()), folders)
}

fn find(
    variable: Option<String>,
    folders: impl IntoIterator<Item = PathBuf>,
) -> Result<FaceUri, Error> {
    let parse = |text: &str, origin| {
        text.parse().map_err(|cause| Error::Transport { origin, cause: Box::new(cause) })
    };
    if let Some(text) = variable.filter(|text| !text.trim().is_empty()) {
        return parse(&text, VARIABLE.into());
    }
    for path in folders.into_iter().map(|folder| folder.join("client.conf")) {
        let mut bytes = Vec::new();
        match fs::File::open(&path).and_then(|file| file.take(MAX_FILE_LEN).read_to_end(&mut bytes))
        {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(cause) => return Err(Error::ClientConf { path, cause }),
            // Only the first file counts, whether or not it names a transport.
            Ok(_) => {
                let text = String::from_utf8_lossy(&bytes);
                return parse(transport(&text).unwrap_or(DEFAULT), format!("{path:?}"));
            }
        }
    }
    DEFAULT.parse()
}

fn transport(conf: &str) -> Option<&str> {
    let mut settings =
        conf.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('='));
    let value = settings.rfind(|(key, _)| key.trim() == "transport")?.1;
    let uncommented = [" ;", "\t;", " #", "\t#"].iter().filter_map(|mark| value.find(mark)).min();
    Some(value[..uncommented.unwrap_or(value.len())].trim()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn client_conf_may_have_a_bom_crlf_and_comments() {
        let conf =
            "\u{feff}transport = tcp://a ; ours\r\n;transport=tcp://b\r\n# transport=tcp://c\r\n";
        assert_eq!(transport(conf), Some("tcp://a"));
        assert_eq!(transport(";transport=tcp://b\npib=x"), None);
    }

    #[test]
    fn the_variable_beats_the_first_file_which_beats_the_default() {
        let folder = tempfile::tempdir().unwrap();
        let found = |variable: Option<&str>| {
            let folders = [folder.path().join("absent"), folder.path().into()];
            find(variable.map(Into::into), folders)
                .map_or_else(|e| e.to_string(), |uri| uri.to_string())
        };
        assert_eq!(found(None), DEFAULT);
        fs::write(folder.path().join("client.conf"), "transport=unix:///a").unwrap();
        assert_eq!(found(Some("")), "unix:///a");
        assert_eq!(found(Some("unix:///b")), "unix:///b");
        assert!(found(Some("b")).starts_with(VARIABLE));
    }
}
