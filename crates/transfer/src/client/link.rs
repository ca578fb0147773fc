//! Making a link, and fetching by one.

use ndnseal_format::link::Link;
use ndnseal_packet::Name;
use ndnseal_security::{Trust, VerifiedManifest};

use super::{Client, ConsumerOptions, SourceUri};
use crate::Error;

impl Client {
    /// A trust in the anchor of `link` alone, which it fetches from any of `uris`.
    ///
    /// The anchor is checked against the digest in the link. So the content is as trustworthy as
    /// whoever gave you the link.
    pub async fn trust_of_link(
        link: &Link,
        uris: &[SourceUri],
        options: ConsumerOptions,
    ) -> Result<Trust, Error> {
        let finder = Self::connect_any(uris, Trust::new([]), options).await?;
        Ok(Trust::new([finder.sources().find_anchor(link).await?]))
    }

    /// A link to `name`, or to its `tag`, at the URIs `sources`. `manifest` is what this client
    /// has opened under that name, and its anchor becomes the link's.
    ///
    /// It fails unless this client's sources give out that anchor, as a receiver will need them to.
    pub async fn link(
        &self,
        manifest: &VerifiedManifest,
        name: &Name,
        tag: Option<String>,
        sources: Vec<String>,
    ) -> Result<Link, Error> {
        let anchor = manifest.chain().last().expect("a verified chain ends in its anchor");
        let link = Link::new(name.clone(), tag, anchor, sources)?;
        match self.sources().find_anchor(&link).await {
            Ok(_) => Ok(link),
            Err(_) => Err(Error::AnchorNotServed(anchor.packet().name().clone())),
        }
    }
}
