//! Gathering a fetch into one `bytes`.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tokio::io::AsyncWrite;

use crate::runtime::PIECE_LEN;

/// Grows an `io.BytesIO` a piece at a time, on the calling thread.
///
/// A `bytes` that is made whole would be zeroed under the GIL, which for gigabytes takes seconds.
pub(crate) struct Sink {
    buffer: Py<PyAny>,
    piece: Vec<u8>,
}

impl Sink {
    pub(crate) fn new(py: Python<'_>) -> PyResult<Self> {
        let buffer = py.import("io")?.call_method0("BytesIO")?.unbind();
        Ok(Self { buffer, piece: Vec::new() })
    }

    /// All that was written. CPython hands its buffer over without a copy.
    pub(crate) fn into_bytes(mut self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        self.append_piece(py)?;
        self.buffer.bind(py).call_method0("getvalue")
    }

    fn append_piece(&mut self, py: Python<'_>) -> PyResult<()> {
        self.buffer.call_method1(py, "write", (PyBytes::new(py, &self.piece),))?;
        self.piece.clear();
        Ok(())
    }
}

impl AsyncWrite for Sink {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // A fetch that never has to wait must still yield, to hear Ctrl-C.
        ready!(pin!(tokio::task::coop::consume_budget()).poll(cx));
        self.piece.extend_from_slice(bytes);
        if self.piece.len() >= PIECE_LEN {
            Python::attach(|py| self.append_piece(py))?;
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
