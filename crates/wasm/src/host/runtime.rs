//! JavaScript's event loop and clocks, and the way of warnings to the host.

use std::fmt::Debug;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ndnseal_proto::Instant;
use ndnseal_proto::consumer::Runtime;
use ndnseal_proto::source::Timer;
use ndnseal_security::Timestamp;
use send_wrapper::SendWrapper;
use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use wasm_bindgen_futures::{JsFuture, spawn_local};

use super::{Alarm, Host};

#[derive(Clone, Debug)]
pub(crate) struct EventLoop {
    host: SendWrapper<Host>,
    warnings: Dispatch,
}

impl EventLoop {
    pub(crate) fn new(host: &Host) -> Self {
        let host = SendWrapper::new(host.clone());
        Self { warnings: Dispatch::new(Warnings(host.clone())), host }
    }

    /// `task`, with its warnings going to the host.
    pub(crate) fn with_warnings<F: Future>(
        &self,
        task: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        task.with_subscriber(self.warnings.clone())
    }
}

impl Timer for EventLoop {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let alarm = RunningAlarm(self.host.alarm(duration.as_secs_f64() * 1e3));
        let sleep = async move {
            let alarm = alarm;
            let _ = JsFuture::from(alarm.0.rings()).await;
        };
        SendWrapper::new(sleep).boxed()
    }
}

impl Runtime for EventLoop {
    fn time(&self) -> Timestamp {
        Timestamp::from_unix((js_sys::Date::now() / 1e3) as u64)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        spawn_local(self.with_warnings(task));
    }
}

/// A timer that nobody waits for would keep Node.js from exiting.
struct RunningAlarm(Alarm);

impl Drop for RunningAlarm {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

struct Warnings(SendWrapper<Host>);

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                self.0.warn(&format!("{value:?}"));
            }
        });
    }

    // No span is enabled, so none of these is called.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
