//! A publication that is opened once and read many times.

use super::{DownloadOptions, Plan, Subject};
use crate::{Client, Error, Listing};

/// One version of a publication, with its listing and its content key.
///
/// Given to [`Client::read`], [`Client::copy_to`] or [`Client::reader`], it spares each of them
/// fetching the listing. It is plain data, which any client can use.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) plan: Plan,
}

impl Client {
    /// Takes a [`Snapshot`]. Of `options`, only the recipient's key matters.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let snapshot = client.snapshot(&site, ..).await?;
    /// let report = client.copy_to(&snapshot, Vec::new(), "docs/index").await?;
    /// assert_eq!((report.bytes, report.network.segments_fetched), (7, 0));
    /// # Ok(()) }
    /// ```
    pub async fn snapshot<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        options: impl Into<DownloadOptions>,
    ) -> Result<Snapshot, Error> {
        let options = DownloadOptions { decrypt: options.into().decrypt, ..Default::default() };
        Ok(Snapshot { plan: self.plan(subject.into(), &options).await? })
    }
}

impl Snapshot {
    /// What it holds, if it is a directory.
    pub fn listing(&self) -> Option<&Listing> {
        self.plan.listing.as_ref()
    }
}
