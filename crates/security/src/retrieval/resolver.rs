use alloc::vec::Vec;
use core::mem;

use ndnseal_packet::{Data, InterestBuilder, Name};

use super::Lookup;
use crate::trust::SignedManifest;
use crate::{Certificate, Error, Manifest, PublicationName, Timestamp, Trust, VerifiedManifest};

/// Refusals after which the producer itself, and not a cache, must be what is wrong.
const MAX_FAILURES: u32 = 4;
/// Certificates on offer that are kept: eight chains of the greatest length.
const MAX_KNOWN: usize = 64;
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
    nonce: u64,
    outbox: Vec<InterestBuilder>,
}

impl Resolver {
    /// Resolves `name` as of time `at`. `seed` should be random: retry names are made from it.
    pub fn new(name: PublicationName, trust: Trust, at: Timestamp, seed: u64) -> Self {
        let mut context =
            Context { name, trust, at, known: Vec::new(), nonce: seed, outbox: Vec::new() };
        Self {
            attempts: Vec::from([Attempt::new(Via::Caches, &mut context)]),
            context,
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
        self.attempts
            .iter()
            .flat_map(|attempt| &attempt.lookups)
            .any(|(_, lookup)| lookup.wants(name))
    }

    /// Takes in a packet. The manifest, or an error, ends the resolver's work.
    pub fn handle_data(&mut self, data: &Data) -> Result<Option<VerifiedManifest>, Error> {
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
        let lookups = self.attempts.iter().flat_map(|attempt| &attempt.lookups);
        self.context.outbox = lookups.flat_map(|(_, lookup)| lookup.interests()).collect();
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

    fn ask_producer(&mut self) {
        if self.attempts.iter().all(|attempt| attempt.via == Via::Caches) {
            self.attempts.push(Attempt::new(Via::Producer, &mut self.context));
        }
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
        context.nonce = context.nonce.wrapping_add(1);
        let lookup = match via {
            Via::Caches => Lookup::direct(target),
            Via::Producer => Lookup::retry(context.name.prefix(), target, context.nonce),
        };
        context.outbox.extend(lookup.interests());
        self.lookups.push((want, lookup));
    }

    fn handle(
        &mut self,
        data: &Data,
        context: &mut Context,
    ) -> Result<Option<VerifiedManifest>, Error> {
        let Some((want, lookup)) =
            self.lookups.iter_mut().find(|(_, lookup)| lookup.wants(data.name()))
        else {
            return Ok(None);
        };
        let (want, had_started) = (*want, lookup.has_started());
        self.answered = true;
        let Some(packet) = lookup.handle(data)? else {
            if !had_started {
                context.outbox.extend(lookup.interests());
            }
            return Ok(None);
        };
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

    fn check_signature(&mut self, context: &mut Context) -> Result<(), Error> {
        let manifest = self.manifest.clone().expect("the manifest is asked for first");
        let asked_for = self.awaited_certificate.take();
        match context.trust.verify_signature(&manifest, &self.chain, context.at) {
            Ok(signed) => {
                (self.signed, self.unasked_pages) = (Some(signed), 0..manifest.page_count())
            }
            Err(Error::MissingCertificate(locator)) if asked_for.as_ref() != Some(&locator) => {
                let known = context.known.iter().find(|it| it.name().starts_with(&locator));
                if let Some(known) = known.filter(|_| self.via == Via::Caches) {
                    self.chain.push(known.clone());
                    self.awaited_certificate = Some(locator);
                    return self.check_signature(context);
                }
                // A certificate's name may have no route, where the publication's has one.
                if self.via == Via::Caches {
                    self.ask(Want::Certificate, locator.clone(), Via::Caches, context);
                }
                self.ask(Want::Certificate, locator.clone(), Via::Producer, context);
                self.awaited_certificate = Some(locator);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
