//! A range of a publication's bytes, verified and in order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use js_sys::{Promise, Uint8Array};
use ndnseal_packet::Bytes;
use ndnseal_proto::Error;
use ndnseal_proto::consumer::{Consumer, Fetch};
use ndnseal_security::{Segmentation, VerifiedManifest};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use crate::description::object;
use crate::error::Failure;

/// The most segments handed out at once: 1 MiB at the default size.
const MAX_RUN: usize = 128;

/// Puts segments in order. Those that wait count against the window, so a slow caller slows the fetch.
pub(crate) struct OrderedFetch {
    fetch: Fetch,
    segmentation: Segmentation,
    bytes: Range<u64>,
    segments: Range<u64>,
    next: u64,
    waiting: BTreeMap<u64, Bytes>,
    /// The segments verified since the last progress report.
    verified: Vec<u64>,
}

impl OrderedFetch {
    pub(crate) fn new(consumer: &Consumer, manifest: &VerifiedManifest, bytes: Range<u64>) -> Self {
        let segmentation = *manifest.segmentation();
        let segments = segmentation.segments_of(bytes.clone());
        let fetch = consumer.segments(manifest);
        fetch.want(segments.clone());
        let (next, waiting, verified) = (segments.start, BTreeMap::new(), Vec::new());
        Self { fetch, segmentation, bytes, segments, next, waiting, verified }
    }

    /// All of the range at once.
    pub(crate) async fn collect(mut self) -> Result<Vec<u8>, Error> {
        let mut all = Vec::new();
        while let Some(run) = poll_fn(|cx| self.poll_run(cx)).await? {
            run.iter().for_each(|piece| all.extend_from_slice(piece));
        }
        Ok(all)
    }

    /// The next pieces, or `None` at the end. They are empty if only later segments have come.
    fn poll_run(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Vec<Bytes>>, Error>> {
        if self.next == self.segments.end {
            return Poll::Ready(Ok(None));
        }
        if !self.waiting.contains_key(&self.next) {
            for segment in ready!(self.fetch.poll_batch(cx))? {
                self.verified.push(segment.index());
                self.waiting.insert(segment.index(), segment.shared_content());
            }
        }
        let mut run = Vec::new();
        while run.len() < MAX_RUN
            && let Some(content) = self.waiting.remove(&self.next)
        {
            let held = self.segmentation.bytes_of(self.next..self.next + 1);
            let within = |offset: u64| (offset.clamp(held.start, held.end) - held.start) as usize;
            run.push(content.slice(within(self.bytes.start)..within(self.bytes.end)));
            self.next += 1;
        }
        self.fetch.release(run.len());
        Poll::Ready(Ok(Some(run)))
    }
}

/// One read of a publication.
#[wasm_bindgen]
pub struct Reader(Rc<RefCell<Reading>>);

struct Reading {
    /// `None` once it has been cancelled.
    fetch: Option<OrderedFetch>,
    caller: Option<Waker>,
}

impl From<OrderedFetch> for Reader {
    fn from(fetch: OrderedFetch) -> Self {
        Self(Rc::new(RefCell::new(Reading { fetch: Some(fetch), caller: None })))
    }
}

#[wasm_bindgen]
impl Reader {
    /// The next bytes, which may be none, or `undefined` at the end.
    #[wasm_bindgen(unchecked_return_type = "Promise<Uint8Array<ArrayBuffer> | undefined>")]
    pub fn read(&self) -> Promise {
        let reading = self.0.clone();
        future_to_promise(poll_fn(move |cx| {
            let Reading { fetch, caller } = &mut *reading.borrow_mut();
            *caller = Some(cx.waker().clone());
            let run = match fetch {
                Some(fetch) => ready!(fetch.poll_run(cx)),
                None => Err(Error::Stopped),
            };
            Poll::Ready(Ok(run.map_err(Failure::from)?.as_deref().map(concatenate).into()))
        }))
    }

    /// What has become of its segments since the last call. They are numbered from 0.
    pub fn progress(&self) -> JsValue {
        let Some(ordered) = &mut self.0.borrow_mut().fetch else { return JsValue::UNDEFINED };
        let segments = ordered.segments.clone();
        let numbered = |indexes: Vec<u64>| {
            let own = indexes.into_iter().filter(|index| segments.contains(index));
            own.map(|index| (index - segments.start) as u32).collect::<Vec<_>>().into()
        };
        object([
            ("segments", ((segments.end - segments.start) as f64).into()),
            ("verified", numbered(std::mem::take(&mut ordered.verified))),
            ("refused", numbered(ordered.fetch.take_refused())),
            ("refusedCopies", (ordered.fetch.stats().segments_rejected as f64).into()),
        ])
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let Reading { fetch, caller } = &mut *self.0.borrow_mut();
        *fetch = None;
        if let Some(caller) = caller.take() {
            caller.wake();
        }
    }
}

fn concatenate(pieces: &[Bytes]) -> Uint8Array {
    let all = Uint8Array::new_with_length(pieces.iter().map(|piece| piece.len() as u32).sum());
    let mut start = 0;
    for piece in pieces {
        let end = start + piece.len() as u32;
        all.subarray(start, end).copy_from(piece);
        start = end;
    }
    all
}
