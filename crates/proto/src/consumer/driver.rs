//! The task that runs a state machine on the runtime's clock, and connects its fetches to their readers.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, ready};

use futures_channel::mpsc;
use futures_util::{FutureExt, StreamExt};
use ndnseal_security::VerifiedManifest;

use super::Runtime;
use super::clock::Clock;
use super::fetch::{Exchange, Fetch, Mailbox};
use super::tracer::Tracer;
use crate::Instant;
use crate::fetch::{FetchId, Sample, Scheduler, Trace};

/// Lets the tasks that share the driver's thread run.
const STEPS_BETWEEN_YIELDS: usize = 16;

/// A scheduler with its inputs: faces for NDN's engine, and sources for the scheduler of ranges.
pub(super) trait Machine: Send + 'static {
    /// What it can be asked to do beside fetching.
    type Command: Send;

    fn scheduler(&mut self) -> &mut impl Scheduler;

    fn handle(&mut self, now: Instant, command: Self::Command);

    /// Asks for all that may be asked for.
    fn transmit(&mut self, now: Instant);

    /// Handles what has come, and the timers that are due, in a step that `began` with `transmit`.
    /// Returns when the next step is due, if nothing wakes `cx` sooner.
    fn poll(&mut self, cx: &mut Context<'_>, began: Instant, clock: &mut Clock) -> Option<Instant>;

    /// Fails the commands that are under way.
    fn stop(&mut self) {}

    fn take_samples(&mut self) -> Vec<Sample> {
        self.scheduler().take_samples()
    }
}

/// Starts the driver when it is first used. The driver ends with the last handle and fetch.
pub(super) struct DriverHandle<M: Machine>(Arc<DriverLink<M>>);

struct DriverLink<M: Machine> {
    commands: mpsc::UnboundedSender<Command<M::Command>>,
    runtime: Arc<dyn Runtime>,
    /// The driver, while no task runs it.
    parked: Mutex<Option<Driver<M>>>,
}

enum Command<C> {
    Fetch(VerifiedManifest, Mailbox),
    Other(C),
}

impl<M: Machine> DriverHandle<M> {
    pub(super) fn new(machine: M, trace: Option<Trace>, runtime: Arc<dyn Runtime>) -> Self {
        let (commands, inbox) = mpsc::unbounded();
        let tracer = trace.map(Tracer::new);
        let clock = Clock::new(runtime.clone());
        let driver = Driver { machine, inbox, fetches: Vec::new(), tracer, clock };
        Self(Arc::new(DriverLink { commands, runtime, parked: Mutex::new(Some(driver)) }))
    }

    /// Begins a fetch of segments of `manifest`, which wants none yet.
    pub(super) fn fetch(&self, manifest: &VerifiedManifest) -> Fetch {
        let mailbox = Mailbox::default();
        self.enqueue(Command::Fetch(manifest.clone(), mailbox.clone()));
        Fetch::new(mailbox, self.0.clone())
    }

    pub(super) fn send(&self, command: M::Command) {
        self.enqueue(Command::Other(command));
    }

    fn enqueue(&self, command: Command<M::Command>) {
        self.0.commands.unbounded_send(command).expect("the driver is running or parked");
        let Some(driver) = self.0.parked().take() else { return };
        let mut task = Task { driver: Some(driver), shared: Arc::downgrade(&self.0) };
        self.0.runtime.spawn(async move { task.run().await }.boxed());
    }
}

impl<M: Machine> DriverLink<M> {
    fn parked(&self) -> MutexGuard<'_, Option<Driver<M>>> {
        self.parked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// If its runtime shuts down, this fails what is under way and parks the driver for the next one.
struct Task<M: Machine> {
    driver: Option<Driver<M>>,
    shared: Weak<DriverLink<M>>,
}

impl<M: Machine> Task<M> {
    async fn run(&mut self) {
        let Some(driver) = &mut self.driver else { return };
        poll_fn(|cx| {
            for _ in 0..STEPS_BETWEEN_YIELDS {
                if driver.poll_commands(cx).is_ready() {
                    return Poll::Ready(());
                }
                ready!(driver.poll_step(cx));
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}

impl<M: Machine> Drop for Task<M> {
    fn drop(&mut self) {
        let Some(shared) = self.shared.upgrade() else { return };
        // Under the lock, each command is either failed here or finds the driver parked.
        let mut parked = shared.parked();
        *parked = self.driver.take();
        if let Some(driver) = &mut *parked {
            driver.stop_all();
        }
    }
}

struct Driver<M: Machine> {
    machine: M,
    inbox: mpsc::UnboundedReceiver<Command<M::Command>>,
    fetches: Vec<(FetchId, Mailbox)>,
    tracer: Option<Tracer>,
    clock: Clock,
}

impl<M: Machine> Driver<M> {
    /// Carries out the commands. Ready when there will be no more.
    fn poll_commands(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(command) = ready!(self.inbox.poll_next_unpin(cx)) {
            match command {
                Command::Fetch(manifest, mailbox) => {
                    self.fetches.push((self.machine.scheduler().start(&manifest), mailbox));
                }
                Command::Other(command) => self.machine.handle(self.clock.now(), command),
            }
        }
        Poll::Ready(())
    }

    /// Asks for what it may, and handles what has come. Pending if there is nothing to do until woken.
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let began = self.clock.now();
        self.machine.transmit(began);
        if let Some(tracer) = &mut self.tracer {
            let is_active = self.machine.scheduler().is_active();
            tracer.update(began, is_active, || self.machine.take_samples());
        }
        let has_news = self.exchange(cx);
        let due = self.machine.poll(cx, began, &mut self.clock);
        let deadline = due.into_iter().chain(self.tracer.as_ref().and_then(Tracer::deadline)).min();
        self.clock.expect(deadline);
        if has_news || deadline.is_some_and(|deadline| deadline <= self.clock.last()) {
            return Poll::Ready(());
        }
        self.clock.poll_alarm(cx)
    }

    /// Visits each mailbox, and returns whether there may be more to ask for.
    fn exchange(&mut self, cx: &Context<'_>) -> bool {
        let scheduler = self.machine.scheduler();
        let mut has_news = false;
        self.fetches.retain(|&(id, ref mailbox)| {
            let exchange = mailbox.exchange(cx, scheduler, id);
            has_news |= exchange != Exchange::NoNews;
            if exchange == Exchange::Finished {
                scheduler.finish(id);
            }
            exchange != Exchange::Finished
        });
        has_news
    }

    /// Fails all that is under way or waiting to begin.
    fn stop_all(&mut self) {
        self.machine.stop();
        self.clock.stop_alarm();
        for (id, mailbox) in self.fetches.drain(..) {
            self.machine.scheduler().finish(id);
            mailbox.stop();
        }
        while let Some(command) = self.inbox.next().now_or_never().flatten() {
            if let Command::Fetch(_, mailbox) = command {
                mailbox.stop();
            }
        }
    }
}
