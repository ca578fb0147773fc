//! Segmented objects of other NDN programs, in which a trusted key has signed each segment.
//!
//! An object has no manifest. Its length comes from the FinalBlockId of its signed segments, which
//! must all agree.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesOrdered;
use ndnseal_packet::{Bytes, ContentType, Data, Interest, Name, tlv, types};
use ndnseal_security::{
    Certificate, MAX_SEGMENTS, PublicationName, Role, VerifiedData, belongs_to_manifest,
};

use crate::Error;
use crate::catalog::Ask;
use crate::fetch::Fanout;
use crate::trust_policy::{Network, TrustPolicy};

/// The window is the number of segments that came in this last stretch of time, or in two round
/// trips if that is longer. So it grows until it has queued that much, and no further.
const WINDOW_TIME: Duration = Duration::from_millis(400);
const MIN_WINDOW: usize = 4;
const MAX_WINDOW: usize = 256;
/// How long an answer to `32=metadata`, which names the newest version, is waited for after a
/// segment of some version has come.
const METADATA_WAIT: Duration = Duration::from_millis(500);

/// One version of an object, whose first segment is verified.
#[derive(Clone, Debug)]
pub struct Object {
    name: PublicationName,
    first: VerifiedData,
    rtt: Duration,
}

/// Fetches objects through `faces`, and has `policy` judge them.
#[derive(Debug)]
pub struct ObjectFetcher<'a, N, A> {
    /// What decides which keys and versions are acceptable.
    pub policy: &'a TrustPolicy,
    /// Where revocation lists and the time come from.
    pub network: &'a N,
    /// Where Interests go.
    pub faces: &'a A,
}

impl Object {
    /// Its name and version.
    pub fn name(&self) -> &PublicationName {
        &self.name
    }

    /// The certificates from the signer of its first segment to an anchor.
    pub fn chain(&self) -> &[Certificate] {
        self.first.chain()
    }

    pub(crate) fn first(&self) -> &Data {
        &self.first
    }
}

impl<N: Network, A: Ask> ObjectFetcher<'_, N, A> {
    /// The version that `name` ends in, or else the newest. It is remembered, so that no later
    /// open goes below it.
    pub async fn open(&self, name: &Name) -> Result<Object, Error> {
        let given = PublicationName::parse(name);
        let version = match given.clone() {
            Some(given) => given,
            None => self.discover(name).await?,
        };
        let asked = self.faces.now();
        let answers = self.ask(&version.segment(0), Fanout::Each).await?;
        let rtt = self.faces.now() - asked;
        let first = self.first_genuine(&version, answers, &[]).await?;
        let object = Object { name: version, first, rtt };
        self.policy.accept_object(self.network, &object, given.is_some()).await?;
        Ok(object)
    }

    /// Hands `deliver` each segment in order, until it gives false.
    pub async fn read<F: Future<Output = bool>>(
        &self,
        object: &Object,
        mut deliver: impl FnMut(VerifiedData) -> F,
    ) -> Result<(), Error> {
        let malformed = || Error::BadObject(object.name.as_name().clone());
        let mut requests = FuturesOrdered::new();
        let mut arrivals = VecDeque::new();
        let (mut segment, mut last, mut requested) = (object.first.clone(), None, 0);
        for index in 0..MAX_SEGMENTS {
            // Some producers put FinalBlockId only in the last segment.
            if let Some(claimed) = segment.final_segment() {
                let is_possible = (index..MAX_SEGMENTS).contains(&claimed);
                if *last.get_or_insert(claimed) != claimed || !is_possible {
                    return Err(malformed());
                }
            }
            if !deliver(segment).await || last == Some(index) {
                return Ok(());
            }
            let now = self.faces.now();
            arrivals.push_back(now);
            while now - arrivals[0] > WINDOW_TIME.max(2 * object.rtt) || arrivals.len() > MAX_WINDOW
            {
                arrivals.pop_front();
            }
            while requests.len() < arrivals.len().max(MIN_WINDOW)
                && last.is_none_or(|last| requested < last)
            {
                requested += 1;
                requests.push_back(self.segment(object, requested));
            }
            segment = requests.next().await.ok_or_else(malformed)??;
        }
        Err(malformed())
    }

    /// Asks for the newest version in both of the usual ways.
    async fn discover(&self, prefix: &Name) -> Result<PublicationName, Error> {
        let newest = |name: Name, version_in: fn(&Data) -> Option<PublicationName>| async move {
            let interest = Interest::builder(name).can_be_prefix().must_be_fresh();
            let answers = self.faces.ask(interest, Fanout::Each, self.faces.timeout()).await?;
            let versions = answers.iter().filter_map(version_in);
            let versions = versions.filter(|it| it.prefix() == prefix && it.checkpoint().is_none());
            let newest = versions.max_by_key(PublicationName::version);
            newest.ok_or_else(|| Error::NotServed(prefix.clone()))
        };
        let by_metadata = Box::pin(newest(PublicationName::discovery(prefix), version_in_metadata));
        let by_segment = Box::pin(newest(prefix.clone(), version_of_segment));
        match select(by_metadata, by_segment).await {
            Either::Left((Ok(version), _)) => Ok(version),
            Either::Left((Err(_), other)) => other.await,
            Either::Right((Err(_), other)) => other.await,
            Either::Right((Ok(version), other)) => {
                match select(other, Box::pin(self.network.sleep(METADATA_WAIT))).await {
                    Either::Left((Ok(named), _)) => Ok(named),
                    _ => Ok(version),
                }
            }
        }
    }

    /// One segment from the best source, or from any other if that one's copy is refused.
    async fn segment(&self, object: &Object, index: u64) -> Result<VerifiedData, Error> {
        let name = object.name.segment(index);
        let answers = self.ask(&name, Fanout::Any).await?;
        if let Ok(segment) = self.first_genuine(&object.name, answers, object.chain()).await {
            return Ok(segment);
        }
        let answers = self.ask(&name, Fanout::Each).await?;
        self.first_genuine(&object.name, answers, object.chain()).await
    }

    async fn ask(&self, name: &Name, fanout: Fanout) -> Result<Vec<Data>, Error> {
        self.faces.ask(Interest::builder(name.clone()), fanout, self.faces.timeout()).await
    }

    /// The first of `copies` that verifies. Most are signed under the `usual` chain.
    async fn first_genuine(
        &self,
        version: &PublicationName,
        copies: Vec<Data>,
        usual: &[Certificate],
    ) -> Result<VerifiedData, Error> {
        let mut refusal = Error::BadObject(version.as_name().clone());
        for copy in copies {
            // Without its manifest, such a segment would escape its expiry and its withdrawal.
            if belongs_to_manifest(&copy) || copy.content_type() != ContentType::BLOB {
                continue;
            }
            match self.policy.verify_data_like(self.network, self.faces, copy, usual).await {
                Ok(segment) => return Ok(segment),
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }
}

fn version_in_metadata(answer: &Data) -> Option<PublicationName> {
    let name = tlv::Reader::new(answer.content()).expect(types::NAME).ok()?.value;
    PublicationName::parse(&Name::from_value(Bytes::copy_from_slice(name)).ok()?)
}

fn version_of_segment(answer: &Data) -> Option<PublicationName> {
    match Role::of(answer.name()) {
        Role::Segment(version, _) => Some(version),
        _ => version_in_metadata(answer),
    }
}
