//! `remote`: storing the anchors and sources of a prefix.

use std::path::{Path, PathBuf};

use ndnseal_transfer::{Name, NewRemote, Remote, Remotes, RemotesFile};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::keys;
use crate::output::{self, Output};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Store the certificates to trust and the sources to use for a prefix
    Add(AddArgs),
    /// List the remotes of this user and of the machine
    List,
    /// Remove the remote for a prefix
    Remove(Place),
}

#[derive(Debug, clap::Args)]
pub(crate) struct AddArgs {
    #[command(flatten)]
    place: Place,
    /// A certificate to trust, which is copied into the file; repeatable
    #[arg(long, required = true, value_name = "STEM.cert")]
    trust: Vec<PathBuf>,
    /// A source, as for `get`; repeatable [default: the local forwarder]
    #[arg(long, value_name = "URI")]
    connect: Vec<String>,
    /// A private authority to trust for the TLS of those sources; repeatable
    #[arg(long, value_name = "FILE.pem")]
    tls_ca: Vec<PathBuf>,
    /// Replace the remote that this prefix has
    #[arg(long, short)]
    force: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Place {
    /// The names that the remote is for
    prefix: Name,
    /// Change the file of all users of this machine, and not your own
    #[arg(long)]
    system: bool,
}

impl Command {
    pub(crate) fn run(self, output: &Output) -> Result {
        match self {
            Self::Add(args) => {
                let mut remote = NewRemote::from(args.place.prefix.clone());
                remote.anchors = keys::chains(&args.trust)?;
                remote.connect = args.connect;
                remote.tls_ca = args.tls_ca;
                remote.replace = args.force;
                args.place.file()?.add(&remote)?;
                args.place.report("stored", "in", output)
            }
            Self::Remove(place) => {
                place.file()?.remove(&place.prefix)?;
                place.report("removed", "from", output)
            }
            Self::List => list(output),
        }
    }
}

impl Place {
    fn file(&self) -> Result<RemotesFile> {
        Ok(if self.system { RemotesFile::of_machine() } else { RemotesFile::of_user()? })
    }

    fn report(&self, verb: &str, preposition: &str, output: &Output) -> Result {
        let (prefix, path) = (self.prefix.to_string(), output::path(self.file()?.path()));
        let text = format!("{verb} the remote for {prefix} {preposition} {path}");
        output.summary(&json!({"prefix": prefix, "file": path}), text)
    }
}

fn list(output: &Output) -> Result {
    let remotes = Remotes::load()?.list()?;
    let described = remotes.iter().map(|(prefix, file, remote)| describe(prefix, file, remote));
    let fields = json!({"remotes": described.collect::<Value>()});
    if remotes.is_empty() {
        return output.summary(&fields, "there are no remotes");
    }
    let rows = remotes.iter().map(|(prefix, file, remote)| {
        let (anchors, sources) = (anchors(remote).join(", "), sources(remote).join(", "));
        [prefix.to_string(), anchors, sources, file.to_string_lossy().into()]
    });
    let header = ["PREFIX", "TRUST", "CONNECT", "FILE"].map(String::from);
    output.result(&fields, output::table(4, [header].into_iter().chain(rows)))
}

fn describe(prefix: &Name, file: &Path, remote: &Remote) -> Value {
    json!({
        "prefix": prefix.to_string(),
        "trust": anchors(remote),
        "connect": sources(remote),
        "tls_ca": output::paths(&remote.tls_ca),
        "file": output::path(file),
    })
}

fn anchors(remote: &Remote) -> Vec<String> {
    remote.trust.anchors().iter().map(|anchor| anchor.key_name().to_string()).collect()
}

/// Without their passwords.
fn sources(remote: &Remote) -> Vec<String> {
    remote.connect.iter().map(ToString::to_string).collect()
}
