//! `put`: serving files, directories and streams, signed now or earlier.

mod feed;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use ndnseal_files::place::spool_folder;
use ndnseal_net::{NodeConfig, RegistrationKey};
use ndnseal_packet::{Component, Name};
use ndnseal_security::{Certificate, Manifest, Signer};
use ndnseal_transfer::{Producer, Publication, PublishOptions, Seal};
use serde_json::{Value, json};

use self::feed::{Feed, Live};
use super::listening::Listening;
use super::registration::{self, Expose, Registration};
use super::sign::Signing;
use super::statements;
use crate::failure::{Failure, Result};
use crate::input::is_dash;
use crate::keys;
use crate::output::{self, Output};
use crate::runtime::{self, Stop};

#[derive(Debug, clap::Args)]
#[command(mut_arg("register_key", |key| key.conflicts_with("listen")))]
pub(crate) struct Args {
    /// Files or directories, or - for standard input. Several, with a key, are named NAME/FILENAME
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    listening: Listening,
    #[command(flatten)]
    expose: Expose,
    /// The seal [default: PATH.seal]
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    registration: Registration,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    if args.paths.len() > 1
        && (args.seal.is_some() || args.live.follow || args.paths.iter().any(|path| is_dash(path)))
    {
        return Err(Failure::usage("--seal, --follow and - are for one path; give only one"));
    }
    let key = args.registration.load(output)?;
    let mut feed = None;
    let publications = match args.signing.load(args.seal.clone(), output)? {
        Some((name, signer, options)) if args.live.follow => {
            let opened = Feed::open(&args.paths[0], &name, signer, options, args.live, output)?;
            vec![feed.insert(opened).stream.publication()?]
        }
        Some((name, signer, options)) => sign(&args.paths, &name, &signer, options, output)?,
        None => {
            let open = |path: &PathBuf| open(path, args.seal.as_deref(), output);
            args.paths.iter().map(open).collect::<Result<_>>()?
        }
    };
    let serve = serve(publications, feed, &args.listening, key, args.expose, output);
    if args.listening.has_own_forwarder() {
        runtime::block_on_with_worker(serve)
    } else {
        runtime::block_on(serve)
    }
}

fn sign(
    paths: &[PathBuf],
    name: &Name,
    signer: &Signer,
    mut options: PublishOptions,
    output: &Output,
) -> Result<Vec<Publication>> {
    let names = names_for(paths, name)?;
    let spool = spool_folder();
    options.fallback_spool = Some(spool.clone());
    let _bar = output.bar("signing", &options.progress);
    let sign = |(path, name): (&PathBuf, &Name)| {
        if !is_dash(path) {
            return Ok(Publication::sign(path, name, signer, &options)?);
        }
        if options.seal.is_some() {
            let problem = "standard input leaves no file for a seal to describe; leave --seal out";
            return Err(Failure::usage(problem));
        }
        Ok(Publication::sign_reader(io::stdin().lock(), &spool, name, signer, &options)?)
    };
    paths.iter().zip(&names).map(sign).collect()
}

/// `name` for one path, and NAME/FILENAME for each of several, no two of which may be the same.
pub(super) fn names_for(paths: &[PathBuf], name: &Name) -> Result<Vec<Name>> {
    let mut names = Vec::new();
    let mut owners = HashMap::new();
    for path in paths {
        let name = match path.file_name() {
            Some(file) if paths.len() > 1 => name.with(Component::generic(file.as_encoded_bytes())),
            _ => name.clone(),
        };
        if let Some(other) = owners.insert(name.clone(), path) {
            return Err(Failure::usage(format_args!(
                "{other:?} and {path:?} would both be named {name}; rename one, or publish a folder that holds both"
            )));
        }
        names.push(name);
    }
    Ok(names)
}

pub(super) fn open(path: &Path, seal: Option<&Path>, output: &Output) -> Result<Publication> {
    if is_dash(path) {
        return Err(Failure::usage("standard input has no seal; give --name and --key to sign it"));
    }
    if seal.is_none() && statements::is_statement(path) && !Seal::path_for(path)?.exists() {
        let statement = statements::read_any(path)?;
        if statement.expires() < keys::now() {
            output
                .warn(format_args!("{path:?} expired at {}; have it renewed", statement.expires()));
        }
        return Ok(Publication::from_statement(&statement)?);
    }
    let seal = seal.map_or_else(|| Seal::path_for(path), |seal| Ok(seal.into()))?;
    if path.exists() && !seal.exists() {
        return Err(Failure::io(
            "find",
            &seal,
            io::Error::other(
                "sign first, give --name and --key, or name the .enc file of an encrypted one",
            ),
        ));
    }
    path.metadata().map_err(|error| Failure::io("read", path, error))?;
    let seal = Seal::open(&seal)?;
    // Still served: the consumer may hold a renewed certificate, or fetch an archive with `--at`.
    let ends = [seal.chain().first().map(Certificate::not_after), seal.manifest().expires()];
    if let Some(end) = ends.into_iter().flatten().find(|&end| end < keys::now()) {
        output.warn(format_args!("the seal of {path:?} expired at {end}; renew it and sign again"));
    }
    Ok(Publication::open(path, seal)?)
}

async fn serve(
    publications: Vec<Publication>,
    feed: Option<Feed>,
    listening: &Listening,
    key: Option<RegistrationKey>,
    expose: Expose,
    output: &Output,
) -> Result {
    let manifests: Vec<_> =
        publications.iter().map(|publication| publication.seal().manifest()).collect();
    let producer = Producer::new(publications)?;
    let mut stop = Stop::catch()?;
    let frontend = listening.frontend(NodeConfig::embedded())?;
    let outcome = async {
        let server = producer.start(registration::connect(&frontend, key, expose).await?).await?;
        announce(&frontend.open().await?, &manifests, output)?;
        let report = |error| output.warn(format_args!("no longer serving: {error}"));
        let follow = async {
            match feed {
                Some(feed) => feed.run().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            error = server.run_while_any(report) => Err(error.into()),
            failure = follow => failure,
            () = stop.requested() => Ok(()),
        }
    }
    .await;
    frontend.shutdown().await;
    outcome
}

fn announce(uris: &[String], manifests: &[Manifest], output: &Output) -> Result {
    let names: Vec<_> = manifests.iter().map(|manifest| manifest.name().to_string()).collect();
    // With thousands of publications, their descriptions would outweigh the publications.
    let described = manifests.iter().filter(|_| output.is_json());
    let described: Value = described.map(|it| output::describe(it, &json!({}))).collect();
    output.result(
        &json!({"ready": true, "uris": uris, "publications": described}),
        format_args!("ready {} serving {}", uris.join(" "), names.join(" ")),
    )
}
