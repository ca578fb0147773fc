//! What `get` and `ls` are asked for: a name, or a link.

use std::str::FromStr;

use ndnseal_transfer::{Link, Name, Tag, parse_name};

use crate::failure::{Failure, Result};

#[derive(Clone, Debug)]
pub(super) enum Target {
    Name(Name),
    Link(Link),
}

impl Target {
    pub(super) fn name(&self) -> &Name {
        match self {
            Self::Name(name) => name,
            Self::Link(link) => link.name(),
        }
    }

    /// The link's tag, if it has one.
    pub(super) fn tag(&self) -> Result<Option<Tag>> {
        let Self::Link(link) = self else { return Ok(None) };
        link.tag().map(str::parse).transpose().map_err(Failure::usage)
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        if Link::is_meant(text) {
            return text.parse().map(Self::Link).map_err(|error| error.to_string());
        }
        parse_name(text).map(Self::Name)
    }
}
