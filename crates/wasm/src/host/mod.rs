//! What JavaScript supplies, as the traits that the other crates ask for. `web/lib/host.ts` is the
//! other side.
//!
//! Those traits must be `Send`, and JavaScript's values are not. There is only one thread, which
//! is what [`SendWrapper`](send_wrapper::SendWrapper) checks.

mod face;
mod records;
mod runtime;
mod store;

use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;

pub(crate) use self::face::SocketFace;
pub(crate) use self::records::records;
pub(crate) use self::runtime::EventLoop;
pub(crate) use self::store::{FetchError, FetchStore};

#[wasm_bindgen]
extern "C" {
    #[derive(Clone, Debug)]
    pub type Host;

    #[wasm_bindgen(method)]
    fn warn(this: &Host, message: &str);

    #[wasm_bindgen(method)]
    fn alarm(this: &Host, milliseconds: f64) -> Alarm;

    #[wasm_bindgen(method)]
    fn download(this: &Host, url: &str, start: f64, end: f64, caches: &str) -> Download;

    #[wasm_bindgen(method)]
    fn connect(this: &Host, url: &str, inbox: face::Inbox) -> Socket;

    #[wasm_bindgen(method, getter)]
    fn memory(this: &Host) -> Memory;

    type Alarm;

    #[wasm_bindgen(method, getter)]
    fn rings(this: &Alarm) -> Promise;

    #[wasm_bindgen(method)]
    fn cancel(this: &Alarm);

    type Download;

    /// Up to `most` bytes, which last until the next call, or `undefined` at the end.
    #[wasm_bindgen(method)]
    fn next(this: &Download, most: usize) -> Promise;

    #[wasm_bindgen(method, getter)]
    fn age(this: &Download) -> u32;

    #[wasm_bindgen(method)]
    fn cancel(this: &Download);

    type Socket;

    #[wasm_bindgen(method)]
    fn send(this: &Socket, packet: &[u8]);

    #[wasm_bindgen(method)]
    fn close(this: &Socket);

    #[derive(Debug)]
    type Memory;

    #[wasm_bindgen(method, catch)]
    fn list(this: &Memory, folder: &str) -> Result<Vec<String>, Thrown>;

    #[wasm_bindgen(method, catch)]
    fn read(this: &Memory, name: &str) -> Result<Option<Uint8Array>, Thrown>;

    #[wasm_bindgen(method, catch)]
    fn write(this: &Memory, name: &str, record: &Uint8Array) -> Result<(), Thrown>;

    #[wasm_bindgen(method, catch)]
    fn remove(this: &Memory, name: &str) -> Result<(), Thrown>;

    /// An exception. Only those of a [`Download`] have a `kind`.
    type Thrown;

    #[wasm_bindgen(method, getter)]
    fn message(this: &Thrown) -> String;

    #[wasm_bindgen(method, getter)]
    fn kind(this: &Thrown) -> String;

    #[wasm_bindgen(method, getter, js_name = isTransient)]
    fn is_transient(this: &Thrown) -> bool;
}
