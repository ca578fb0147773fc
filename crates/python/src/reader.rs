//! Reading a file at any offset, into a buffer of Python's.

use std::io::SeekFrom;
use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyMemoryView, PySlice};
use tokio::io::AsyncSeekExt;
use tokio::sync::Mutex;

use crate::errors::exception;
use crate::process::PerProcess;
use crate::publication::{File, Publication};
use crate::runtime::{PIECE_LEN, wait};

/// The position is the caller's, so a forked child goes on from it with a fetch of its own.
#[pyclass(frozen, module = "ndnseal._native")]
pub(crate) struct Reader {
    file: File,
    state: PerProcess<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Dropped by a failure, so that the next read tries anew.
    fetch: Option<ndnseal_transfer::Reader>,
    piece: Vec<u8>,
}

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python<'_>, publication: &Publication, path: Option<PathBuf>) -> PyResult<Self> {
        Ok(Self { file: publication.file(py, path.as_deref())?, state: PerProcess::new() })
    }

    #[getter]
    fn size(&self) -> u64 {
        self.file.size
    }

    /// Fills `view`, which is of bytes, from `position` or until the file ends. Gives the count.
    fn read_at(&self, position: u64, view: &Bound<'_, PyMemoryView>) -> PyResult<usize> {
        let py = view.py();
        let wanted = self.file.size.saturating_sub(position).min(view.len()? as u64) as usize;
        let client = self.file.connector.client(py)?;
        let state = self.state.get_or_make(py, || Ok(Mutex::default()))?;
        let mut done = 0;
        while done < wanted {
            let gathered = wait(py, async {
                let mut state = state.lock().await;
                state.gather(&client, &self.file, position + done as u64, wanted - done).await?;
                Ok(state)
            })?;
            let end = done + gathered.piece.len();
            let part = view.get_item(PySlice::new(py, done as isize, end as isize, 1))?;
            PyBuffer::get(&part)?.copy_from_slice(py, &gathered.piece)?;
            done = end;
            drop(gathered);
            py.check_signals()?;
        }
        Ok(done)
    }

    fn close(&self, py: Python<'_>) {
        self.state.take(py);
    }
}

impl State {
    /// Makes `piece` the first of the `wanted` bytes at `position`, all of which are in the file.
    async fn gather(
        &mut self,
        client: &ndnseal_transfer::Client,
        file: &File,
        position: u64,
        wanted: usize,
    ) -> PyResult<()> {
        let mut fetch = match self.fetch.take() {
            Some(fetch) => fetch,
            None => client.reader(&*file.snapshot, file.options()).await.map_err(exception)?,
        };
        fetch.seek(SeekFrom::Start(position)).await?;
        self.piece.clear();
        while self.piece.len() < wanted.min(PIECE_LEN) {
            let rest = (wanted - self.piece.len()) as u64;
            self.piece.extend_from_slice(&fetch.chunk(rest).await.map_err(exception)?);
        }
        self.fetch = Some(fetch);
        Ok(())
    }
}
