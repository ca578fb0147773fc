//! The pages of a catalogue, and a consumer that gathers them from producers that may lie.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use ndnseal_format::catalog::{Page, Query};
use ndnseal_packet::{Data, Interest, Name};
use ndnseal_proto::Error;
use ndnseal_proto::catalog::{Ask, gather};
use ndnseal_proto::fetch::Fanout;
use ndnseal_proto::source::CatalogRequest;

use crate::fixture::name;
use crate::script::{Script, random_scripts};

const TIMEOUT: Duration = Duration::from_secs(15);
/// Honest producers, and the versions that each has of `/a` and of `/a/b`: two pages.
const PRODUCERS: u64 = 3;
const VERSIONS: u64 = 300;

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    if script.flag() { gathering(script) } else { page(script.rest()) }
}

/// Gathering ends, and gives only what was asked for, in order.
fn gathering(mut script: Script) {
    let request = CatalogRequest {
        prefix: name("/a"),
        is_exact: script.flag(),
        allow_stale: false,
        timeout: TIMEOUT,
    };
    let producers = Producers {
        script: RefCell::new(script),
        now: Cell::new(Instant::now()),
        honest_answers: Cell::new(0),
        has_misbehaved: Cell::new(false),
    };
    let outcome = gather(&producers, &request).now_or_never().expect("no answer is awaited");
    if !producers.has_misbehaved.get() {
        let names = if request.is_exact { 1 } else { 2 };
        assert_eq!(outcome.as_ref().unwrap().len() as u64, names * PRODUCERS * VERSIONS);
    }
    let versions = outcome.unwrap_or_default();
    assert!(versions.iter().all(|version| request.includes(version.prefix())));
    assert!(versions.is_sorted_by(|a, b| (a.prefix(), a.version()) < (b.prefix(), b.version())));
}

/// They are honest once the script is used up.
struct Producers<'a> {
    script: RefCell<Script<'a>>,
    now: Cell<Instant>,
    honest_answers: Cell<u32>,
    has_misbehaved: Cell<bool>,
}

impl Ask for Producers<'_> {
    async fn express(
        &self,
        interest: Interest,
        _: Fanout,
        timeout: Duration,
    ) -> Result<Vec<Data>, Error> {
        let asked = interest.name().clone();
        let query = Query::parse(&asked).expect("the consumer's queries are well formed");
        let script = &mut *self.script.borrow_mut();
        let honest = (0..PRODUCERS).find(|&producer| query.is_for(producer));
        let honest = honest.map(|producer| page_of(producer, &query, &asked));
        if script.is_empty() {
            // Each unanswered question is repeated a few dozen times, and more for each producer heard.
            assert!(
                self.honest_answers.replace(self.honest_answers.get() + 1) < 10_000,
                "it never ends"
            );
        }
        let choice = script.below(6);
        self.has_misbehaved.set(self.has_misbehaved.get() || choice > 0);
        let answer = match choice {
            0 => honest,
            1 => None,
            2 => return Err(Error::NotServed(asked)),
            3 => honest.map(|it| {
                Data::builder(asked.clone()).content(&script.alter(it.content())).digest()
            }),
            4 => Some(page_of(script.byte().into(), &query, &asked)),
            _ => {
                let first_again = Query { after: None, ..query.clone() };
                Some(page_of(query.producer.unwrap_or(0), &first_again, &asked))
            }
        };
        if answer.is_none() {
            self.now.set(self.now.get() + timeout);
        }
        answer.map(|answer| vec![answer]).ok_or(Error::Timeout(asked, timeout))
    }

    fn timeout(&self) -> Duration {
        TIMEOUT
    }

    fn now(&self) -> Instant {
        self.now.get()
    }
}

/// No two of the first 256 producers have a version in common.
fn page_of(producer: u64, query: &Query, asked: &Name) -> Data {
    let mut page = Page::new(producer);
    let first = producer % 256 * VERSIONS;
    let _ = ["/a", "/a/b", "/b"].map(name).iter().try_for_each(|prefix| {
        (first..first + VERSIONS).try_for_each(|version| page.offer(query, prefix, version))
    });
    page.packet(query, asked)
}

/// A page that is taken brings its reader forward, stays under the prefix, and encodes back.
fn page(input: &[u8]) {
    let query = query();
    let Some(page) = Page::decode(&query, input) else { return };
    assert!(page.versions.iter().all(|it| it.0.starts_with(&query.prefix)));
    assert!(page.versions.iter().all(|it| Some(it) > query.after.as_ref()));
    assert!(!page.has_more || !page.versions.is_empty());
    let again = Page::decode(&query, page.packet(&query, &query.name()).content()).unwrap();
    assert_eq!((again.versions, again.has_more), (page.versions.clone(), page.has_more));

    let next = Query { after: page.versions.last().cloned(), ..query };
    assert_eq!(Query::parse(&next.name()), Some(next));
}

fn query() -> Query {
    Query { prefix: name("/a"), producer: None, heard: vec![7], after: Some((name("/a/b"), 2)) }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let query = query();
    let mut page = Page::new(1);
    for (prefix, version) in [("/a/b", 3), ("/a/b/c", 0), ("/a/32=d", u64::MAX)] {
        assert!(page.offer(&query, &name(prefix), version).is_continue());
    }
    let fixed =
        [[&[0], page.packet(&query, &query.name()).content()].concat(), vec![1, 0], vec![1, 1]];
    let scripts = random_scripts(4, 16).into_iter().map(|script| [vec![1], script].concat());
    fixed.into_iter().chain(scripts).collect()
}
