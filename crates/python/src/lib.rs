//! `ndnseal._native`, the half of the Python package that calls the libraries.
//!
//! The interface that users see is in `python/ndnseal`, which hands this half plain arguments.
//! Every call that may block goes through `runtime`, which releases the GIL and honours Ctrl-C.

#![cfg(feature = "extension")]
#![forbid(unsafe_code)]

mod client;
mod connector;
mod errors;
mod keys;
mod manifest;
mod process;
mod publication;
mod reader;
mod releases;
mod runtime;
mod serving;
mod signing;
mod sink;
mod trust;
mod warnings;

use pyo3::prelude::*;

// The GIL keeps a fork from finding this crate's own locks held.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    runtime::note_import();
    warnings::collect();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<client::Client>()?;
    module.add_class::<keys::Key>()?;
    module.add_class::<manifest::Manifest>()?;
    module.add_class::<publication::Publication>()?;
    module.add_class::<reader::Reader>()?;
    module.add_class::<serving::Server>()?;
    module.add_function(wrap_pyfunction!(publication::read_ranges, module)?)?;
    module.add_function(wrap_pyfunction!(releases::tag, module)?)?;
    module.add_function(wrap_pyfunction!(releases::untag, module)?)?;
    module.add_function(wrap_pyfunction!(releases::withdraw, module)?)?;
    module.add_function(wrap_pyfunction!(signing::sign, module)?)?;
    module.add_function(wrap_pyfunction!(signing::verify, module)?)
}
