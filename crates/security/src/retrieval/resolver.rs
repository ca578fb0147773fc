//! From a publication's name to its verified manifest, whatever the caches say.

use alloc::vec::Vec;
use core::mem;

use ndnseal_packet::{Data, InterestBuilder, Name};

use super::Lookup;
use crate::keys::key_name_of;
use crate::trust::SignedManifest;
use crate::{
    Certificate, Error, MAX_CHAIN_LEN, Manifest, PublicationName, Timestamp, Trust,
    VerifiedManifest,
};

/// Refusals after which the producer itself, and not a cache, must be what is wrong.
const MAX_FAILURES: u32 = 4;
/// Certificates on offer that are kept: eight chains of the greatest length.
const MAX_KNOWN: usize = 64;
/// A longer name of a certificate would not fit in a retry name.
const MAX_HINT_LEN: usize = 1200;
/// Cap pages asked for at once: half a megabyte.
const PAGE_WINDOW: usize = 64;

/// Fetches and verifies the manifest of one publication, with its certificates and cap pages.
///
/// It asks the caches first. If what they give is refused or leads nowhere, it asks the producer
/// under names that no cache holds. The caller sends the Interests, hands in what comes back,
/// calls [`handle_timeout`](Self::handle_timeout) when nothing has for a while, and decides when
/// to give up.
#[derive(Debug)]
pub struct Resolver {
    context: Context,
    attempts: Vec<Attempt>,
    /// Names that `anticipate` has followed.
    hints: Vec<Name>,
    failures: u32,
    refusal: Option<Error>,
}

#[derive(Debug)]
struct Context {
    name: PublicationName,
    trust: Trust,
    at: Timestamp,
    /// Certificates that need not be fetched. They are judged like any other.
    known: Vec<Certificate>,
    /// Requests for certificates that the chain is said to need, each with its KeyLocator.
    anticipated: Vec<(Name, Lookup)>,
    nonce: u64,
    outbox: Vec<InterestBuilder>,
}

impl Resolver {
    /// Resolves `name` as of time `at`. `seed` should be random: retry names are made from it.
    pub fn new(name: PublicationName, trust: Trust, at: Timestamp, seed: u64) -> Self {
        let mut context = Context {
            name,
            trust,
            at,
            known: Vec::new(),
            anticipated: Vec::new(),
            nonce: seed,
            outbox: Vec::new(),
        };
        Self {
            attempts: Vec::from([Attempt::new(Via::Caches, &mut context)]),
            context,
            hints: Vec::new(),
            failures: 0,
            refusal: None,
        }
    }

    /// Supplies certificates that the chain may need, which are then not fetched.
    ///
    /// They get no trust from this. If one is refused, the producer is asked for its own.
    pub fn offer(&mut self, certificates: &[Certificate]) {
        let known = &mut self.context.known;
        for certificate in certificates {
            known.retain(|other| other.key_name() != certificate.key_name());
            known.insert(0, certificate.clone());
        }
        known.truncate(MAX_KNOWN);
    }

    /// Asks now for certificates that the chain is said to need, by their KeyLocator names, which
    /// saves a round trip for each. These are hints: a false one costs only its Interests.
    pub fn anticipate(&mut self, locators: &[Name]) {
        let context = &mut self.context;
        for locator in locators {
            let is_plausible =
                locator.value().len() <= MAX_HINT_LEN && context.trust.covers(locator);
            let is_new = !self.hints.contains(locator) && context.find_known(locator).is_none();
            if !is_plausible || !is_new || self.hints.len() >= MAX_CHAIN_LEN {
                continue;
            }
            self.hints.push(locator.clone());
            for lookup in context.ask_certificate(locator, Via::Caches) {
                context.anticipated.push((locator.clone(), lookup));
            }
        }
    }

    /// The certificates that were offered, or were anticipated and have come. None is verified.
    pub fn certificates(&self) -> &[Certificate] {
        &self.context.known
    }

    /// The publication.
    pub fn name(&self) -> &PublicationName {
        &self.context.name
    }

    /// The Interests to send now. The caller adds a nonce and a lifetime.
    ///
    /// One for a certificate may find no route, and that is no failure: each certificate is also
    /// asked of the producer.
    pub fn poll_interests(&mut self) -> Vec<InterestBuilder> {
        mem::take(&mut self.context.outbox)
    }

    /// Whether a packet of this name answers one of the resolver's Interests.
    pub fn wants(&self, name: &Name) -> bool {
        self.lookups().any(|lookup| lookup.wants(name))
    }

    /// Takes in a packet. The manifest, or an error, ends the resolver's work.
    pub fn handle_data(&mut self, data: &Data) -> Result<Option<VerifiedManifest>, Error> {
        if let Some(certificate) = self.context.handle_anticipated(data) {
            self.offer(&[certificate]);
        }
        for position in (0..self.attempts.len()).rev() {
            match self.attempts[position].handle(data, &mut self.context) {
                Ok(None) => {}
                Ok(verified) => return Ok(verified),
                Err(error) => {
                    self.attempts.remove(position);
                    self.failures += 1;
                    if self.failures >= MAX_FAILURES {
                        return Err(error);
                    }
                    self.refusal = Some(error);
                    self.ask_producer();
                }
            }
        }
        Ok(None)
    }

    /// Asks again for all that is outstanding.
    pub fn handle_timeout(&mut self) {
        self.context.outbox = self.lookups().flat_map(Lookup::interests).collect();
        // A forged first answer can name pieces or a certificate that never come.
        if self.attempts.iter().any(|attempt| attempt.answered) {
            self.ask_producer();
        }
    }

    /// Why the manifest is not verified yet, if one has come: the error to report on giving up.
    pub fn refusal(&self) -> Option<Error> {
        let awaited = self.attempts.iter().find_map(|attempt| attempt.awaited_certificate.clone());
        self.refusal.clone().or(awaited.map(Error::MissingCertificate))
    }

    fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        let attempts = self.attempts.iter().flat_map(|attempt| &attempt.lookups);
        let anticipated = self.context.anticipated.iter().map(|(_, lookup)| lookup);
        attempts.map(|(_, lookup)| lookup).chain(anticipated)
    }

    fn ask_producer(&mut self) {
        if self.attempts.iter().all(|attempt| attempt.via == Via::Caches) {
            self.attempts.push(Attempt::new(Via::Producer, &mut self.context));
        }
    }
}

impl Context {
    /// Begins a lookup of `target`.
    fn ask(&mut self, target: Name, via: Via) -> Lookup {
        self.nonce = self.nonce.wrapping_add(1);
        let lookup = match via {
            Via::Caches => Lookup::direct(target),
            Via::Producer => Lookup::retry(self.name.prefix(), target, self.nonce),
        };
        self.outbox.extend(lookup.interests());
        lookup
    }

    /// Begins the lookups of the certificate that `locator` points to. The first answer will do.
    fn ask_certificate(&mut self, locator: &Name, via: Via) -> Vec<Lookup> {
        let mut lookups = Vec::new();
        if via == Via::Caches {
            lookups.push(self.ask(locator.clone(), Via::Caches));
        }
        // A certificate's name may have no route, where the publication's has one.
        lookups.push(self.ask(locator.clone(), Via::Producer));
        // `ndnsec` names the certificate that its key had then, which a renewal has since replaced.
        if let Some(key_name) = key_name_of(locator).filter(|key_name| key_name != locator) {
            lookups.push(self.ask(key_name, Via::Producer));
        }
        lookups
    }

    /// Gives `data` to a `lookup` that wants it, and returns the packet once it is whole.
    fn feed(
        outbox: &mut Vec<InterestBuilder>,
        lookup: &mut Lookup,
        data: &Data,
    ) -> Result<Option<Data>, Error> {
        let had_started = lookup.has_started();
        let packet = lookup.handle(data)?;
        if packet.is_none() && !had_started {
            outbox.extend(lookup.interests());
        }
        Ok(packet)
    }

    fn find_known(&self, locator: &Name) -> Option<&Certificate> {
        let key_name = key_name_of(locator)?;
        self.known.iter().find(|certificate| *certificate.key_name() == key_name)
    }

    /// The anticipated certificate that `data` is, or completes.
    fn handle_anticipated(&mut self, data: &Data) -> Option<Certificate> {
        let position = self.anticipated.iter().position(|(_, lookup)| lookup.wants(data.name()))?;
        let packet =
            Self::feed(&mut self.outbox, &mut self.anticipated[position].1, data).transpose()?;
        let (locator, _) = self.anticipated.remove(position);
        let certificate = Certificate::from_packet(&packet.ok()?).ok()?;
        self.anticipated.retain(|(other, _)| *other != locator);
        Some(certificate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Via {
    Caches,
    Producer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Want {
    Manifest,
    Certificate,
    Page(u64),
}

/// One way through manifest, chain and pages. A certificate cannot be judged until the chain
/// reaches an anchor, so a refusal discards the whole attempt.
#[derive(Debug)]
struct Attempt {
    via: Via,
    lookups: Vec<(Want, Lookup)>,
    answered: bool,
    manifest: Option<Manifest>,
    chain: Vec<Certificate>,
    awaited_certificate: Option<Name>,
    signed: Option<SignedManifest>,
    unasked_pages: core::ops::Range<u64>,
}

impl Attempt {
    fn new(via: Via, context: &mut Context) -> Self {
        let mut attempt = Self {
            via,
            lookups: Vec::new(),
            answered: false,
            manifest: None,
            chain: Vec::new(),
            awaited_certificate: None,
            signed: None,
            unasked_pages: 0..0,
        };
        attempt.ask(Want::Manifest, context.name.manifest(), via, context);
        attempt
    }

    fn ask(&mut self, want: Want, target: Name, via: Via, context: &mut Context) {
        self.lookups.push((want, context.ask(target, via)));
    }

    fn handle(
        &mut self,
        data: &Data,
        context: &mut Context,
    ) -> Result<Option<VerifiedManifest>, Error> {
        let Some((want, packet)) = self.next_packet(data, context)? else { return Ok(None) };
        self.lookups.retain(|(other, _)| *other != want);
        match want {
            Want::Manifest => {
                let manifest = Some(Manifest::from_packet(&packet)?)
                    .filter(|manifest| *manifest.name() == context.name);
                self.manifest =
                    Some(manifest.ok_or_else(|| Error::Forged(context.name.manifest()))?);
            }
            Want::Certificate => self.chain.push(Certificate::from_packet(&packet)?),
            Want::Page(index) => {
                self.signed.as_mut().expect("pages are asked for last").add_page(index, &packet)?
            }
        }
        if self.signed.is_none() {
            self.check_signature(context)?;
        }
        while self.lookups.len() < PAGE_WINDOW
            && let Some(index) = self.unasked_pages.next()
        {
            self.ask(Want::Page(index), context.name.page(index), self.via, context);
        }
        Ok(self
            .signed
            .as_ref()
            .filter(|_| self.lookups.is_empty())
            .and_then(SignedManifest::complete))
    }

    /// The wanted packet that `data` is, or completes, or has just made known.
    fn next_packet(
        &mut self,
        data: &Data,
        context: &mut Context,
    ) -> Result<Option<(Want, Data)>, Error> {
        if let Some(known) = self.awaited_certificate.as_ref().and_then(|it| context.find_known(it))
            && self.via == Via::Caches
        {
            return Ok(Some((Want::Certificate, known.packet().clone())));
        }
        let mut lookups = self.lookups.iter_mut();
        let Some((want, lookup)) = lookups.find(|(_, lookup)| lookup.wants(data.name())) else {
            return Ok(None);
        };
        self.answered = true;
        let packet = Context::feed(&mut context.outbox, lookup, data)?;
        Ok(packet.map(|packet| (*want, packet)))
    }

    fn check_signature(&mut self, context: &mut Context) -> Result<(), Error> {
        let manifest = self.manifest.clone().expect("the manifest is asked for first");
        let asked_for = self.awaited_certificate.take();
        match context.trust.verify_signature(&manifest, &self.chain, context.at) {
            Ok(signed) => {
                (self.signed, self.unasked_pages) = (Some(signed), 0..manifest.page_count())
            }
            Err(Error::MissingCertificate(locator)) if asked_for.as_ref() != Some(&locator) => {
                self.awaited_certificate = Some(locator.clone());
                return self.find_certificate(locator, context);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn find_certificate(&mut self, locator: Name, context: &mut Context) -> Result<(), Error> {
        if self.via == Via::Caches {
            if let Some(known) = context.find_known(&locator) {
                self.chain.push(known.clone());
                return self.check_signature(context);
            }
            if context.anticipated.iter().any(|(anticipated, _)| *anticipated == locator) {
                return Ok(());
            }
        }
        for lookup in context.ask_certificate(&locator, self.via) {
            self.lookups.push((Want::Certificate, lookup));
        }
        Ok(())
    }
}
