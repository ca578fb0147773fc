//! `inspect`: what a seal, certificate, key or packet says.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ndnseal_packet::{Bytes, Data, Frame, Packet};
use ndnseal_security::{Certificate, Error, Manifest, PrivateKey};
use ndnseal_transfer::Seal;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::keys;
use crate::output::{self, Output, joined};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The seal, certificate, key or packet. What it says is shown, not verified
    file: PathBuf,
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    let description = describe(&args.file)?;
    let mut rows = Vec::new();
    add_rows(&description, "", &mut rows);
    output.result(&description, output::table(2, rows))
}

fn describe(path: &Path) -> Result<Value> {
    let tagged = |kind, fields| Ok(joined(json!({"type": kind}), &fields));
    let mut magic = Vec::new();
    if path.is_file()
        && File::open(path).and_then(|file| file.take(8).read_to_end(&mut magic)).is_ok()
        && Seal::has_magic(&magic)
    {
        let seal = Seal::open(path)?;
        let chain: Value = seal.chain().iter().map(describe_certificate).collect();
        return tagged(
            "seal",
            joined(describe_manifest(&seal.manifest()), &json!({"certificates": chain})),
        );
    }
    let file = keys::read_small(path)?;
    let not_a_key = match PrivateKey::from_pem(&file, None) {
        Ok(key) => {
            let fields = json!({
                "encrypted": false,
                "algorithm": key.algorithm().to_string(),
                "public_key": hex::encode(key.public_key().as_bytes()),
            });
            return tagged("key", fields);
        }
        Err(Error::PassphraseNeeded) => return tagged("key", json!({"encrypted": true})),
        Err(error) => error,
    };
    let not_a_certificate = match Certificate::read_chain(&file) {
        Ok(chain) => {
            let issuers: Value = chain[1..].iter().map(describe_certificate).collect();
            return tagged(
                "certificate",
                joined(describe_certificate(&chain[0]), &json!({"issuers": issuers})),
            );
        }
        Err(error) => error,
    };
    let mentions = |label: &str| file.windows(label.len()).any(|window| window == label.as_bytes());
    match Frame::decode(Bytes::copy_from_slice(&file)).ok().flatten().map(|frame| frame.packet) {
        Some(Packet::Data(data)) => match Manifest::from_packet(&data) {
            Ok(manifest) => tagged("manifest", describe_manifest(&manifest)),
            Err(_) => tagged("data", describe_data(&data)),
        },
        Some(Packet::Nack(interest, reason)) => {
            tagged("nack", json!({"name": interest.name().to_string(), "reason": reason.0}))
        }
        Some(Packet::Interest(interest)) => tagged(
            "interest",
            json!({
                "name": interest.name().to_string(),
                "can_be_prefix": interest.can_be_prefix(),
                "must_be_fresh": interest.must_be_fresh(),
                "nonce": interest.nonce(),
                "lifetime_ms": interest.lifetime().as_millis() as u64,
                "hop_limit": interest.hop_limit(),
            }),
        ),
        None if mentions(" KEY-----") => Err(keys::unusable(path)(not_a_key)),
        None if mentions("-----BEGIN ") => Err(keys::unusable(path)(not_a_certificate)),
        None => Err(Failure::usage(format_args!(
            "{path:?} is not a seal, certificate, key or whole NDN packet; check the path"
        ))),
    }
}

pub(super) fn describe_certificate(certificate: &Certificate) -> Value {
    json!({
        "name": certificate.name().to_string(),
        "identity": certificate.identity().to_string(),
        "algorithm": certificate.public_key().algorithm().to_string(),
        "issuer": certificate.issuer().map(ToString::to_string),
        "self_signed": certificate.is_self_signed(),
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
            Value::String(text) if text.len() > 64 && !text.starts_with('/') => {
                format!("{}... ({} bytes)", &text[..48], text.len() / 2)
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        rows.push([format!("{indent}{}", key.replace('_', " ")), text]);
    }
}
