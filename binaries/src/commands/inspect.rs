//! `inspect`: what a seal, certificate, key or packet says.

use std::path::{Path, PathBuf};

use ndnseal_packet::{Bytes, Data, Frame, Interest, Packet};
use ndnseal_security::{
    Certificate, Error, FileError, Manifest, PrivateKey, RevocationList, Statement,
};
use ndnseal_transfer::Seal;
use serde_json::{Value, json};

use super::statements;
use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::keys;
use crate::output::{self, Output, joined};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The seal, certificate, key, revocation list, freshness statement or packet, or - for standard input. What it says is shown, not verified
    file: PathBuf,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let description = describe(&args.file)?;
    let mut rows = Vec::new();
    add_rows(&description, "", &mut rows);
    output.result(&description, output::table(2, rows))
}

fn describe(path: &Path) -> Result<Value> {
    let input = Input::open(path, "the file")?;
    let mut file = input.read_start()?;
    if Seal::has_magic(&file) {
        let seal = if input.is_named_file() {
            Seal::open(path)?
        } else {
            input.read_rest(&mut file)?;
            Seal::from_bytes(std::mem::take(&mut *file).into())?
        };
        return Ok(tagged("seal", with_chain(describe_manifest(&seal.manifest()), &seal.chain())));
    }
    if Statement::has_magic(&file) {
        input.read_up_to(Statement::MAX_FILE_LEN, &mut file)?;
        return describe_statement(&file).map_err(keys::unusable(path));
    }
    input.check_whole(&file)?;

    let chain = Certificate::read_chain(&file);
    let not_a_key = match describe_key(&file) {
        Ok(key) => return Ok(tagged("key", with_chain(key, &chain.unwrap_or_default()))),
        Err(error) => error,
    };
    let not_a_certificate = match chain {
        Ok(chain) => {
            let issuers: Value = chain[1..].iter().map(describe_certificate).collect();
            let fields = joined(describe_certificate(&chain[0]), &json!({"issuers": issuers}));
            return Ok(tagged("certificate", fields));
        }
        Err(error) => error,
    };
    if let Ok(Some(frame)) = Frame::decode(Bytes::copy_from_slice(&file)) {
        return Ok(describe_packet(&frame.packet));
    }
    Err(explain(path, not_a_key, not_a_certificate))
}

fn describe_statement(file: &[u8]) -> std::result::Result<Value, Error> {
    let statement = Statement::read(file)?;
    let fields = if RevocationList::is_name(statement.name().prefix()) {
        tagged("revocation list", statements::describe_list(&statement.clone().try_into()?))
    } else {
        tagged(
            "freshness statement",
            statements::describe_attestation(&statement.clone().try_into()?),
        )
    };
    Ok(with_chain(fields, statement.chain()))
}

/// The refusal of whichever reader recognised something.
fn explain(path: &Path, not_a_key: Error, not_a_certificate: Error) -> Failure {
    use FileError::{CertificateForKey, NoCertificate, NoKey};
    match (not_a_key, not_a_certificate) {
        (Error::File(NoKey), Error::File(NoCertificate)) => Failure::usage(format_args!(
            "{} is not a seal, certificate, key or whole NDN packet; check the path",
            input::label(path)
        )),
        (Error::File(NoKey | CertificateForKey), error) | (error, _) => keys::unusable(path)(error),
    }
}

fn tagged(kind: &str, fields: Value) -> Value {
    joined(json!({"type": kind}), &fields)
}

fn with_chain(fields: Value, chain: &[Certificate]) -> Value {
    let certificates: Value = chain.iter().map(describe_certificate).collect();
    joined(fields, &json!({"certificates": certificates}))
}

fn describe_key(file: &[u8]) -> std::result::Result<Value, Error> {
    match PrivateKey::from_pem(file, None) {
        Ok(key) => Ok(json!({
            "encrypted": false,
            "algorithm": key.algorithm().to_string(),
            "public_key": hex::encode(key.public_key().as_bytes()),
        })),
        Err(Error::PassphraseNeeded) => Ok(json!({"encrypted": true})),
        Err(Error::File(
            cause @ (FileError::UnsupportedProtection { .. } | FileError::CostlyProtection),
        )) => Ok(json!({"encrypted": true, "unusable": cause.to_string()})),
        Err(error) => Err(error),
    }
}

fn describe_packet(packet: &Packet) -> Value {
    match packet {
        Packet::Data(data) => match Manifest::from_packet(data) {
            Ok(manifest) => tagged("manifest", describe_manifest(&manifest)),
            Err(_) => tagged("data", describe_data(data)),
        },
        Packet::Nack(interest, reason) => {
            tagged("nack", json!({"name": interest.name().to_string(), "reason": reason.0}))
        }
        Packet::Interest(interest) => tagged("interest", describe_interest(interest)),
    }
}

fn describe_interest(interest: &Interest) -> Value {
    json!({
        "name": interest.name().to_string(),
        "can_be_prefix": interest.can_be_prefix(),
        "must_be_fresh": interest.must_be_fresh(),
        "nonce": interest.nonce(),
        "lifetime_ms": interest.lifetime().as_millis() as u64,
        "hop_limit": interest.hop_limit(),
    })
}

pub(super) fn describe_certificate(certificate: &Certificate) -> Value {
    json!({
        "name": certificate.name().to_string(),
        "identity": certificate.identity().to_string(),
        "algorithm": certificate.public_key().algorithm().to_string(),
        "issuer": certificate.issuer().map(ToString::to_string),
        "self_signed": certificate.is_self_signed(),
        "publishes_revocations": certificate.publishes_revocations(),
        "not_before": certificate.not_before().to_string(),
        "not_after": certificate.not_after().to_string(),
        "public_key": hex::encode(certificate.public_key().as_bytes()),
    })
}

fn describe_manifest(manifest: &Manifest) -> Value {
    let more = json!({
        "manifest_bytes": manifest.packet().wire().len(),
        "cap_pages": manifest.page_count(),
        "signature_value_bytes": manifest.max_signature_len(),
        "listing_bytes": manifest.listing_len(),
        "bound": manifest.claims_binding(),
    });
    output::describe(manifest, &more)
}

fn describe_data(data: &Data) -> Value {
    let info = data.signature_info().ok();
    json!({
        "name": data.name().to_string(),
        "content_type": data.content_type().0,
        "freshness_ms": data.freshness().as_millis() as u64,
        "final_segment": data.final_segment(),
        "content_bytes": data.content().len(),
        "signature_type": info.as_ref().map(|info| info.signature_type),
        "key_locator": info.and_then(|info| info.key_locator).map(|name| name.to_string()),
        "signature_value": hex::encode(data.signature_value()),
    })
}

/// One row for each field, with long hexadecimal cut short.
fn add_rows(object: &Value, indent: &str, rows: &mut Vec<[String; 2]>) {
    for (key, value) in object.as_object().into_iter().flatten() {
        let text = match value {
            Value::Null => continue,
            Value::Array(items) => {
                for item in items {
                    rows.push([format!("{indent}{}:", key.trim_end_matches('s')), String::new()]);
                    add_rows(item, &format!("{indent}  "), rows);
                }
                continue;
            }
            Value::String(text)
                if text.len() > 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) =>
            {
                format!("{}... ({} bytes)", &text[..48], text.len() / 2)
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        rows.push([format!("{indent}{}", key.replace('_', " ")), text]);
    }
}
