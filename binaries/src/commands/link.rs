//! `link`: one line with which someone else can fetch and verify a publication.

use std::net::{IpAddr, Ipv4Addr};

use ndnseal_transfer::{Name, SourceUri, Tag};
use serde_json::json;

use super::sources::Sources;
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::runtime;

const CONNECT_HELP: &str = "A source that the receiver can reach, at a tcp, udp, ws, wss, http or https address; repeatable [default: those of the name's remote]";

#[derive(Debug, clap::Args)]
#[command(mut_arg("connect", |it| it.help(CONNECT_HELP)))]
// A link can hold neither, so they are refused.
#[command(mut_arg("hint", |it| it.hide(true)), mut_arg("min_version", |it| it.hide(true)))]
pub(crate) struct Args {
    /// The publication. Without a version or a tag, the link leads to the newest
    name: Name,
    /// Have the link follow this tag
    #[arg(long)]
    tag: Option<Tag>,
    /// Print a link to the download page at this address, for a receiver who has only a browser
    #[arg(long, value_name = "URL", value_parser = page)]
    page: Option<String>,
    #[command(flatten)]
    sources: Sources,
}

pub(crate) fn run(mut args: Args, output: &Output) -> Result {
    args.sources.is_selective = true;
    let name = &args.name;
    let link = runtime::block_on(async {
        let mut connector = args.sources.load()?;
        let sources = connector.sources_for_link(name)?;
        let is_wildcard = |uri: &&String| address_in(uri).is_some_and(|it| it.is_unspecified());
        if let Some(uri) = sources.iter().find(is_wildcard) {
            return Err(Failure::usage(format_args!(
                "{uri} names no host; give --connect the address that the receiver is to use"
            )));
        }
        if let Some(page) = &args.page {
            // A source that a browser cannot use must not make the link look sound.
            connector.use_only(name, sources_for_page(page, &sources)?)?;
        }
        let client = connector.connect(name).await?;
        let manifest = match &args.tag {
            Some(tag) => client.open_tag(name, tag).await?,
            None => client.peek(name).await?,
        };
        let tag = args.tag.as_ref().map(Tag::to_string);
        Ok(client.link(&manifest, name, tag, sources).await?)
    })?;
    let text = args.page.map_or_else(|| link.to_string(), |page| format!("{page}#{link}"));
    output.result(&json!({"link": text}), &text)
}

/// Those of `sources` that a browser lets `page` use. It fails if there is none.
fn sources_for_page(page: &str, sources: &[String]) -> Result<Vec<SourceUri>> {
    let is_for_browsers = |uri: &&String| uri.starts_with("http") || uri.starts_with("ws");
    let mut usable: Vec<_> = sources.iter().filter(is_for_browsers).collect();
    if usable.is_empty() {
        return Err(Failure::usage(
            "a browser needs a source at https://, http://, wss:// or ws://; add one with --connect",
        ));
    }
    usable.retain(|uri| !page.starts_with("https://") || suits_secure_page(uri));
    if usable.is_empty() {
        return Err(Failure::usage(
            "a page at https:// may only use a source at https:// or wss://; add one with --connect",
        ));
    }
    usable.into_iter().map(|uri| Ok(uri.parse::<SourceUri>()?)).collect()
}

/// Browsers let a secure page use plain HTTP and WebSockets only on their own machine.
fn suits_secure_page(uri: &str) -> bool {
    match uri.split("://").next() {
        Some("https" | "wss") => true,
        Some("http" | "ws") => address_in(uri).is_some_and(|it| it.is_loopback()),
        _ => false,
    }
}

/// The host of `uri`, if that is an IP address or `localhost`.
fn address_in(uri: &str) -> Option<IpAddr> {
    let (_, rest) = uri.split_once("://")?;
    let host = match rest.strip_prefix('[') {
        Some(address) => address.split(']').next()?,
        None => rest.split([':', '/']).next()?,
    };
    if host == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { host.parse().ok() }
}

fn page(text: &str) -> std::result::Result<String, String> {
    let is_web = text.starts_with("https://") || text.starts_with("http://");
    if !is_web || !text.chars().all(|c| c.is_ascii_graphic() && !"#@".contains(c)) {
        return Err("write an https:// address with no password and no #".into());
    }
    Ok(text.into())
}
