//! Reading over HTTP: the client that web servers and buckets share, and a web server as a store.

mod body;
mod client;
mod cold_cache;
mod credentials;
mod error;
pub(crate) mod headers;
mod reader;
mod reuse;
pub(crate) mod runtime;
mod site;
mod store;
mod throttle;
mod url;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::body::{BodyRange, HttpBody};
pub(crate) use self::client::{WebClient, WebRequest};
pub(crate) use self::credentials::{read_settings, variable};
pub use self::error::WebError;
pub(crate) use self::error::{causes, printable, root_cause};
pub(crate) use self::reader::{RangeAnswer, RemoteReader, RemoteStore};
pub(crate) use self::reuse::ResponseCache;
pub use self::store::HttpStore;
pub use self::url::Url;

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
