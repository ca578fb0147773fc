//! What JavaScript is told about a version and its files. `web/lib/types.ts` has the shapes.

use js_sys::{Array, BigInt, Date, Object, Reflect};
use ndnseal_format::listing::{Entry, EntryKind};
use ndnseal_security::{Hash, Timestamp, VerifiedManifest};
use wasm_bindgen::JsValue;

pub(crate) fn version(manifest: &VerifiedManifest) -> JsValue {
    let chain = manifest.chain().iter().map(|certificate| {
        object([
            ("identity", certificate.identity().to_string().into()),
            ("key", certificate.key_name().to_string().into()),
            ("algorithm", certificate.public_key().algorithm().to_string().into()),
        ])
    });
    let size = manifest.segmentation().length() - manifest.listing_len().unwrap_or(0);
    object([
        ("name", manifest.name().prefix().to_string().into()),
        ("version", BigInt::from(manifest.name().version()).into()),
        ("chain", chain.collect::<Array>().into()),
        ("root", hex(manifest.root())),
        ("size", (size as f64).into()),
        ("isFolder", manifest.listing_len().is_some().into()),
        ("date", manifest.date().map(date).into()),
        ("message", manifest.message().into()),
        ("validUntil", date(manifest.valid_until())),
    ])
}

pub(crate) fn entry(position: usize, entry: &Entry) -> JsValue {
    let (kind, target) = match &entry.kind {
        EntryKind::Folder => ("folder", None),
        EntryKind::File(_) | EntryKind::Executable(_) => ("file", None),
        EntryKind::Link(target) => ("link", target.to_str()),
    };
    object([
        ("path", entry.path.to_str().into()),
        ("position", position.into()),
        ("kind", kind.into()),
        ("size", (entry.size() as f64).into()),
        ("target", target.into()),
    ])
}

pub(crate) fn object<const N: usize>(fields: [(&str, JsValue); N]) -> JsValue {
    let object = Object::new();
    for (name, value) in fields {
        Reflect::set(&object, &name.into(), &value).expect("a plain object takes any field");
    }
    object.into()
}

fn hex(hash: &Hash) -> JsValue {
    blake3::Hash::from(*hash).to_hex().as_str().into()
}

fn date(time: Timestamp) -> JsValue {
    Date::new(&(time.unix() as f64 * 1e3).into()).into()
}
