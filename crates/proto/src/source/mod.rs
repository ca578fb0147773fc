//! Where publications come from: the [`Source`] trait, and a [`SourceSet`] that asks several.

mod certificates;
mod interface;
mod set;
mod watch;

pub use async_trait::async_trait;
pub use certificates::fetch_certificate;
pub use interface::{
    Batch, CatalogRequest, ReadRequest, Repeat, ResolveRequest, Source, Timer, Traffic,
};
pub use set::SourceSet;
pub use watch::{Changes, Notify, RELIST_AFTER, watch_face};
