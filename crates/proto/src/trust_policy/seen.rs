//! The highest version seen of each name, below which a consumer does not go unasked.
//!
//! One is kept for each signer. So when a thief's key is revoked, the last honest version is the
//! lowest acceptable one again.

use ndnseal_packet::tlv::Reader;
use ndnseal_packet::{Bytes, Data, Name, types};
use ndnseal_security::{
    Certificate, Current, MAX_CHAIN_LEN, Manifest, PublicationName, Role, Timestamp,
    VerifiedManifest,
};

use super::{Network, TrustError, TrustPolicy};
use crate::Error;
use crate::object::Object;

/// The magic number and the format version. `docs/format.md` has the layout.
const PREAMBLE: &[u8; 12] = b"NDNSEALH\0\0\0\x01";

/// What a trusted freshness statement says of one name.
pub(super) struct AttestedVersion {
    pub(super) current: Current,
    /// The statement's own version, which is its time in milliseconds.
    pub(super) statement_version: u64,
}

/// A version that was opened for another reason than being the highest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    version: u64,
    /// When a freshness statement called it current, in milliseconds. `None` if the user gave its
    /// number or its tag.
    attested_at: Option<u64>,
}

/// A version that was accepted, with what is needed to judge it again under later lists.
#[derive(Clone, Debug)]
pub(super) struct SeenVersion {
    pub(super) name: PublicationName,
    /// The signed packet that shows it: its manifest, or the first segment of an object.
    packet: Data,
    pub(super) chain: Vec<Certificate>,
    /// When it was known to be current, in milliseconds. Only a later statement can go below it.
    current_at: u64,
    /// The higher version that a statement replaced with this one, if any.
    pub(super) replaces: Option<u64>,
    /// Whether a statement has just named it. This is not recorded.
    is_attested: bool,
}

impl SeenVersion {
    pub(super) fn new(manifest: &VerifiedManifest, now: Timestamp) -> Self {
        Self::shown_by(manifest.name(), manifest.packet(), manifest.chain(), now)
    }

    fn shown_by(
        name: &PublicationName,
        packet: &Data,
        chain: &[Certificate],
        now: Timestamp,
    ) -> Self {
        Self {
            name: name.clone(),
            packet: packet.clone(),
            chain: chain.into(),
            // A statement of the same second may have been signed before the version was.
            current_at: now.unix() * 1000 + 999,
            replaces: None,
            is_attested: false,
        }
    }

    /// Dates it by the statement that named it, since the next one is later whatever our clock says.
    pub(super) fn named_by(self, attested: &AttestedVersion) -> Self {
        Self {
            current_at: self.current_at.min(attested.statement_version),
            is_attested: true,
            ..self
        }
    }

    pub(super) fn version(&self) -> u64 {
        self.name.version()
    }

    /// Whether a statement went back to this version from `version`, or from one above that.
    fn has_replaced(&self, version: u64) -> bool {
        self.version() < version && Some(version) <= self.replaces
    }

    /// Whether the statement was signed after this version was seen, and so may replace it.
    fn yields_to(&self, attested: &AttestedVersion) -> bool {
        attested.statement_version > self.current_at
    }

    /// Whether the statement may say which version to take, where `offered` is out of order.
    pub(super) fn defers_to(&self, attested: &AttestedVersion, offered: u64) -> bool {
        if offered < self.version() {
            return self.yields_to(attested);
        }
        // A number below the replaced one may instead be new, and then is not skipped.
        self.replaces == Some(offered) || attested.current.name.version() >= offered
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let numbers = [self.current_at, self.replaces.unwrap_or(0)].map(u64::to_be_bytes);
        let mut record = [PREAMBLE, numbers.as_flattened(), self.packet.wire()].concat();
        for certificate in &self.chain {
            record.extend_from_slice(certificate.packet().wire());
        }
        record
    }

    pub(super) fn decode(record: &[u8]) -> Option<Self> {
        let (current_at, rest) = record.strip_prefix(PREAMBLE)?.split_first_chunk()?;
        let (replaces, rest) = rest.split_first_chunk()?;
        let mut reader = Reader::new(rest);
        let packet = |reader: &mut Reader<'_>| {
            Data::decode(Bytes::copy_from_slice(reader.expect(types::DATA).ok()?.wire)).ok()
        };
        let signed = packet(&mut reader)?;
        let (Role::Manifest(name) | Role::Segment(name, 0)) = Role::of(signed.name()) else {
            return None;
        };
        let mut chain = Vec::new();
        while chain.is_empty() || !reader.is_empty() && chain.len() < MAX_CHAIN_LEN {
            chain.push(Certificate::from_packet(&packet(&mut reader)?).ok()?);
        }
        // A damaged packet would pass for a stranger's, and be ignored.
        chain[0].public_key().verify_packet(&signed).ok()?;
        let replaces = Some(u64::from_be_bytes(*replaces)).filter(|&version| version > 0);
        let current_at = u64::from_be_bytes(*current_at);
        Some(Self { name, packet: signed, chain, current_at, replaces, is_attested: false })
    }
}

impl TrustPolicy {
    /// Whether a copy of `had`, signed under `chain`, may be replaced with `offered`, which is
    /// lower or has the same number.
    ///
    /// It may if `had` is withdrawn or a revoked key's. A lower version also may if the user gave
    /// its number or its tag, or a freshness statement later than `had` named it. It may not if the
    /// policy has merely never seen `had`, as on another machine.
    pub async fn allows_going_back(
        &self,
        network: &impl Network,
        had: &Manifest,
        chain: &[Certificate],
        offered: &VerifiedManifest,
    ) -> Result<bool, Error> {
        let (prefix, version) = (offered.name().prefix(), offered.name().version());
        let choice = self.state().chosen.get(prefix).copied().filter(|it| it.version == version);
        let is_later = |millis: u64| had.date().is_some_and(|date| millis / 1000 > date.unix());
        let is_chosen = choice.is_some_and(|it| it.attested_at.is_none_or(is_later));
        let is_replaced = self.highest_seen(prefix)?.is_some_and(|seen| {
            seen.version() == version && seen.has_replaced(had.name().version())
        });
        Ok(version < had.name().version() && (is_chosen || is_replaced)
            || self.trust_for(prefix).check_not_withdrawn(had).is_err()
            || self.was_withdrawn(had)
            || self.revokes(network, chain).await?)
    }

    /// The highest version of `prefix` that was seen and that the present anchors and statements accept.
    pub(super) fn highest_seen(&self, prefix: &Name) -> Result<Option<SeenVersion>, Error> {
        Ok(self.seen_versions(prefix)?.into_iter().max_by_key(SeenVersion::version))
    }

    /// Refuses `name` if a higher version was seen or a statement took it back, unless a later
    /// statement `attested` it. Gives the higher version that it then replaces.
    pub(super) async fn check_order(
        &self,
        network: &impl Network,
        name: &PublicationName,
        attested: Option<&AttestedVersion>,
    ) -> Result<Option<u64>, Error> {
        let highest = self.highest_seen(name.prefix())?;
        if attested.is_none() && highest.is_some_and(|seen| seen.has_replaced(name.version())) {
            return Err(TrustError::Replaced { offered: name.as_name().clone() }.into());
        }
        while let Some(seen) = self.highest_seen(name.prefix())?
            && seen.version() > name.version()
        {
            if attested.is_some_and(|attested| seen.yields_to(attested)) {
                return Ok(Some(seen.version()));
            }
            if !self.revokes(network, &seen.chain).await? {
                let offered = name.as_name().clone();
                return Err(TrustError::Superseded { offered, seen: seen.version() }.into());
            }
        }
        Ok(None)
    }

    /// Holds another program's object to the same order of versions as a publication, and records it.
    pub(crate) async fn accept_object(
        &self,
        network: &impl Network,
        object: &Object,
        is_pinned: bool,
    ) -> Result<(), Error> {
        let name = object.name();
        if name.version() < self.options.min_version {
            return Err(Error::Rollback(name.as_name().clone(), self.options.min_version));
        }
        // A freshness statement names a manifest's root, which an object lacks.
        if self.options.max_age.is_some() {
            return Err(Error::Unsigned(name.prefix().clone()));
        }
        if !is_pinned {
            self.check_order(network, name, None).await?;
        }
        let seen = SeenVersion::shown_by(name, object.first(), object.chain(), network.time());
        self.accept(seen, is_pinned)
    }

    /// Records that `seen` is in use. `is_pinned` says that the user gave its number or its tag.
    pub(super) fn accept(&self, mut seen: SeenVersion, is_pinned: bool) -> Result<(), Error> {
        let name = seen.name.clone();
        let attested_at = (!is_pinned).then_some(seen.current_at);
        let choice = Choice { version: name.version(), attested_at };
        match is_pinned || seen.is_attested {
            true => self.state().chosen.insert(name.prefix().clone(), choice),
            false => self.state().chosen.remove(name.prefix()),
        };

        let mut earlier = self.seen_versions(name.prefix())?;
        if is_pinned && earlier.iter().any(|it| it.has_replaced(name.version())) {
            return Ok(());
        }
        let taken_back = earlier.iter().filter_map(|it| it.replaces).max();
        // Only a statement removes higher versions, and what it took back stays so.
        earlier.retain(|other| seen.replaces.is_some() && other.version() > name.version());
        seen.replaces = seen.replaces.or(taken_back.filter(|&version| version > name.version()));
        let releases = self.release_state(name.prefix());
        let is_withdrawn = |version| releases.is_withdrawn(version);
        if let Err(error) = self.records.keep_version(&seen, &earlier, is_withdrawn) {
            tracing::warn!("later runs will not know of {name}: {error}");
        }
        Ok(())
    }

    fn seen_versions(&self, prefix: &Name) -> Result<Vec<SeenVersion>, Error> {
        let trust = self.trust_for(prefix);
        let mut versions = self.records.versions(prefix)?;
        // Revocation is judged as `revokes` does it, so that loops over both agree and end.
        versions.retain(|it| {
            trust.has_signed_packet(&it.packet, it.name.prefix(), &it.chain)
                && !trust.revokes(&it.chain)
                && !Manifest::from_packet(&it.packet).is_ok_and(|it| {
                    trust.check_not_withdrawn(&it).is_err() || self.was_withdrawn(&it)
                })
        });
        Ok(versions)
    }
}
