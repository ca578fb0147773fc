//! Reading files from a web server that may be slow, busy or careless. All calls block.
//!
//! A [`Site`] is a folder on one server, and a [`Download`] some bytes of one of its files. Nothing
//! here knows what the files hold.

mod agent;
mod download;
mod site;
mod url;

pub(crate) use download::Download;
pub(crate) use site::{Caches, Site};
pub(crate) use url::Url;
