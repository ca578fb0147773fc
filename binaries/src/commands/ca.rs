//! `ca serve` and `ca list`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_enrolment::{
    Authority, Challenge, Event, Issue, PinNotice, Policy, Record, Server, Suite,
};
use ndnseal_net::{Frontend, NodeConfig};
use ndnseal_security::Certificate;
use ndnseal_transfer::{AtomicFile, ListWatcher, Memory};
use serde_json::{Value, json};

use super::enrol;
use super::inspect::describe_certificate;
use super::listening::Listening;
use crate::failure::{Failure, Result};
use crate::input;
use crate::keys::{self, Passphrase, SigningKey};
use crate::output::{self, Output};
use crate::runtime::{self, Stop};

/// How often the network is asked for the revocation lists of the authority and its issuers.
const LIST_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Answer requests for certificates, and print the PIN of each that needs one
    Serve(ServeArgs),
    /// List the certificates that an authority has issued
    List(ListArgs),
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("key", |key| key.help("The key that signs; it certifies identities under its own")))]
pub(crate) struct ServeArgs {
    #[command(flatten)]
    key: SigningKey,
    #[command(flatten)]
    listening: Listening,
    /// The folder that records what was issued [default: STEM.record beside the key]
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// The longest that a certificate is valid
    #[arg(long, value_name = "DURATION", value_parser = enrol::validity, default_value = "90d")]
    valid_for: Duration,
    /// Speak only this suite [default: both]
    #[arg(long, value_parser = enrol::suite())]
    suite: Option<Suite>,
    /// Offer only this challenge [default: both]
    #[arg(long, value_parser = enrol::challenge())]
    challenge: Option<Challenge>,
    /// A list from `cert revoke`, beside the remembered ones and those on the network; read again when it changes; repeatable
    #[arg(long, value_name = "FILE")]
    revoked: Vec<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ListArgs {
    /// The authority's key, beside which its record is; it is not read
    #[arg(
        long,
        value_name = "STEM.key",
        required_unless_present = "record",
        conflicts_with = "record"
    )]
    key: Option<PathBuf>,
    /// The authority's record
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Also write each certificate into this folder, as NUMBER.cert, to revoke it or encrypt to it
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
}

pub(crate) fn run(command: Command, output: &Output) -> Result {
    match command {
        Command::Serve(args) => runtime::block_on_with_worker(serve(args, output)),
        Command::List(args) => list(&args, output),
    }
}

async fn serve(args: ServeArgs, output: &Output) -> Result {
    let folder = record_folder(args.record.as_deref(), Some(&args.key.key))?;
    let signer = args.key.load(&args.passphrase, output)?;
    let mut policy = Policy::default();
    policy.max_validity = args.valid_for;
    if let Some(suite) = args.suite {
        policy.suites = vec![suite];
    }
    if let Some(challenge) = args.challenge {
        policy.challenges = vec![challenge];
    }
    let authority = Authority::new(signer, policy, keys::now())?;
    let record = Record::open(&folder)?;
    let mut stop = Stop::catch()?;

    let frontend = args.listening.frontend(node_config())?;
    let outcome = tokio::select! {
        failure = serve_on(&frontend, authority, record, &args, output) => failure,
        () = stop.requested() => Ok(()),
    };
    frontend.shutdown().await;
    outcome
}

/// Each key that has a valid certificate takes a route.
fn node_config() -> NodeConfig {
    let mut config = NodeConfig::embedded();
    config.forwarder.fib_size = 256 << 20;
    config
}

async fn serve_on(
    frontend: &Frontend,
    authority: Authority,
    record: Record,
    args: &ServeArgs,
    output: &Output,
) -> Result {
    let identity = authority.identity().to_string();
    let folder = output::path(record.folder());
    let (face, list_face) = (frontend.face().await?, frontend.face().await?);
    let memory = Memory::of_user();
    let lists =
        ListWatcher::new(authority.trust(), &args.revoked, memory, list_face, LIST_INTERVAL)?;
    let mut server = Server::start(authority, record, lists, face).await?;
    let uris = frontend.open().await?;
    output.result(
        &json!({"ready": true, "uris": uris, "identity": identity, "record": folder}),
        format_args!("ready {} certifying under {identity}, recording in {folder}", uris.join(" ")),
    )?;
    loop {
        report(&server.next().await?, output)?;
    }
}

fn report(event: &Event, output: &Output) -> Result {
    match event {
        Event::Pin(notice) => report_pin(notice, output),
        Event::Issued(issue) => output.summary(
            &output::joined(json!({"event": "issued"}), &describe(issue)),
            format_args!(
                "issued {} by {}, valid until {}",
                issue.certificate.name(),
                issue.challenge,
                issue.certificate.not_after()
            ),
        ),
        Event::Refused { request, identity, reason } => output.summary(
            &json!({
                "event": "refused",
                "request": request.to_string(),
                "identity": identity.to_string(),
                "reason": reason,
            }),
            format_args!("refused request {request} for {identity}: {reason}"),
        ),
        _ => Ok(()),
    }
}

fn report_pin(notice: &PinNotice, output: &Output) -> Result {
    let PinNotice { request, identity, algorithm, expires, .. } = notice;
    let pin = notice.pin.reveal();
    let caution = match notice.other_holders {
        0 => String::new(),
        holders => format!("; already held by {}", output::count(holders as u64, "other key")),
    };
    output.result(
        &json!({
            "event": "pin",
            "pin": pin,
            "request": request.to_string(),
            "identity": identity.to_string(),
            "key_name": notice.key_name.to_string(),
            "algorithm": algorithm.to_string(),
            "other_holders": notice.other_holders,
            "expires": expires.to_string(),
        }),
        format_args!(
            "pin {pin} for request {request} of {identity} ({algorithm}, until {expires}{caution})"
        ),
    )
}

fn list(args: &ListArgs, output: &Output) -> Result {
    let mut described = Vec::new();
    let mut rows = vec![["NUMBER", "ISSUED", "UNTIL", "BY", "CERTIFICATE"].map(String::from)];
    for issue in Record::read(&record_folder(args.record.as_deref(), args.key.as_deref())?)? {
        let issue = issue?;
        let number = described.len() + 1;
        if let Some(folder) = &args.export {
            export(&issue.certificate, folder, number)?;
        }
        described.push(output::joined(json!({"number": number}), &describe(&issue)));
        rows.push([
            number.to_string(),
            issue.at.to_string(),
            issue.certificate.not_after().to_string(),
            issue.challenge.to_string(),
            issue.certificate.name().to_string(),
        ]);
    }
    output.result(&json!({"certificates": described}), output::table(5, rows))
}

/// Writes `NUMBER.cert`, and replaces no file.
fn export(certificate: &Certificate, folder: &Path, number: usize) -> Result {
    fs::create_dir_all(folder).map_err(|error| Failure::io("create", folder, error))?;
    let path = folder.join(format!("{number}.cert"));
    let text = Certificate::write_chain(std::slice::from_ref(certificate));
    if path.is_file() && fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
        return Ok(());
    }
    Ok(AtomicFile::holding(&path, 0o666, text.as_bytes())?.keep_new()?)
}

fn describe(issue: &Issue) -> Value {
    let grounds = json!({
        "issued": issue.at.to_string(),
        "suite": issue.suite.name(),
        "challenge": issue.challenge.name(),
        "credential": issue.credential.as_ref().map(ToString::to_string),
    });
    output::joined(describe_certificate(&issue.certificate), &grounds)
}

fn record_folder(given: Option<&Path>, key: Option<&Path>) -> Result<PathBuf> {
    if let Some(folder) = given {
        return Ok(folder.into());
    }
    let is_stream =
        |key: &Path| input::is_dash(key) || key.exists() && !key.is_file() && !key.is_dir();
    let key = key.filter(|key| !is_stream(key)).ok_or_else(|| {
        Failure::usage("the key is not in a file, beside which a record could be; give --record")
    })?;
    Ok(Record::folder_for(key))
}
