//! One module for each command: its arguments, and what it does with them.

mod attest;
mod bench;
mod ca;
mod cache;
mod catalog;
mod demo;
mod diff;
mod enrol;
mod forward;
mod get;
mod inspect;
mod key;
mod link;
mod listening;
mod ls;
mod manual;
mod mirror;
mod put;
mod refresh;
mod registration;
mod remote;
mod repo;
mod resign;
mod revoke;
mod serve;
mod sign;
mod sources;
mod statements;
mod status;
mod target;
mod verify;
mod versions;

use crate::failure::Result;
use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Sign, forward, fetch out of order and verify, in one process
    Demo(demo::Args),
    /// Make and import keys
    #[command(subcommand)]
    Key(key::KeyCommand),
    /// Issue, renew and revoke certificates
    #[command(subcommand)]
    Cert(CertCommand),
    /// Run a certificate authority, which speaks NDNCERT
    #[command(subcommand)]
    Ca(ca::Command),
    /// Sign a file or directory, and write its seal
    Sign(sign::Args),
    /// Replace a seal, to change its key, name, version or expiry
    Resign(resign::Args),
    /// Check files or directories against their signatures, offline
    Verify(verify::Args),
    /// Serve files, directories or a live stream; with a key, sign them first
    Put(put::Args),
    /// Keep versions in a repository, which is a folder or a bucket
    #[command(subcommand)]
    Repo(repo::RepoCommand),
    /// Serve a repository as it changes, with no key
    Serve(serve::Args),
    /// Copy new versions from other sources into a repository, and verify them
    Mirror(mirror::Args),
    /// Fetch a publication, verifying each segment as it arrives
    Get(get::Args),
    /// List a published directory, the names under a prefix, or the versions of a name
    Ls(ls::Args),
    /// Print one line with which someone else can fetch and verify a publication
    Link(link::Args),
    /// List the paths in which two versions differ, without fetching their content
    Diff(diff::Args),
    /// List and trim the shared cache that `get --cache` fills
    #[command(subcommand)]
    Cache(cache::Command),
    /// Store the anchors and sources of a prefix, so that other commands need no flags for them
    #[command(subcommand)]
    Remote(remote::Command),
    /// Run a forwarder, with a cache that can verify what it stores
    Forward(forward::Args),
    /// Show a running forwarder's faces, routes and counters
    Status(status::Args),
    /// Show a seal, certificate, key or packet
    Inspect(inspect::Args),
    /// Benchmark the signing schemes or the signature algorithms
    Bench(bench::Args),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Write the man pages
    Man(manual::ManArgs),
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum CertCommand {
    #[command(flatten)]
    Local(key::LocalCertCommand),
    /// Get or renew a certificate from an authority, by NDNCERT
    Request(enrol::Args),
    /// Put keys on an issuer's revocation list, or renew the list
    Revoke(revoke::Args),
}

impl Command {
    pub(crate) fn run(self, output: &mut Output) -> Result {
        match self {
            Self::Demo(args) => demo::run(args, output),
            Self::Key(command) => command.run(output),
            Self::Cert(CertCommand::Local(command)) => command.run(output),
            Self::Cert(CertCommand::Request(args)) => enrol::run(args, output),
            Self::Cert(CertCommand::Revoke(args)) => revoke::run(args, output),
            Self::Ca(command) => ca::run(command, output),
            Self::Sign(args) => sign::run(args, output),
            Self::Verify(args) => verify::run(args, output),
            Self::Put(args) => put::run(args, output),
            Self::Resign(args) => resign::run(args, output),
            Self::Repo(command) => command.run(output),
            Self::Serve(args) => serve::run(args, output),
            Self::Mirror(args) => mirror::run(args, output),
            Self::Get(args) => get::run(args, output),
            Self::Ls(args) => ls::run(args, output),
            Self::Link(args) => link::run(args, output),
            Self::Diff(args) => diff::run(args, output),
            Self::Cache(command) => command.run(output),
            Self::Remote(command) => command.run(output),
            Self::Forward(args) => forward::run(args, output),
            Self::Status(args) => status::run(args, output),
            Self::Inspect(args) => inspect::run(args, output),
            Self::Bench(args) => bench::run(args, output),
            Self::Completions(args) => manual::completions(args),
            Self::Man(args) => manual::man(args, output),
        }
    }
}
