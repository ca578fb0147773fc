//! Prints one file of a remote directory, and fetches nothing else but its listing.
//!
//! `cargo run --example read_file -- tcp://host:6363 root.cert /example/data/site docs/index`

use std::io::Write;

use ndnseal_transfer::{Certificate, Client, Name, Trust};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [uri, anchor, directory, path] = &arguments[..] else {
        return Err("usage: read_file URI ANCHOR.cert NAME PATH".into());
    };
    let trust = Trust::new(Certificate::read_all(&std::fs::read(anchor)?)?);
    let client = Client::connect(&uri.parse()?, trust).await?;

    let directory: Name = directory.parse()?;
    let bytes = client.read(&directory, path.as_str()).await?;
    Ok(std::io::stdout().write_all(&bytes)?)
}
