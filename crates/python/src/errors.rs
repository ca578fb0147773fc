//! From the libraries' errors to the package's exceptions, by who is at fault.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use ndnseal_transfer::{DownloadError, Error, Fault, FileError, Name};
use pyo3::prelude::*;

pyo3::import_exception!(ndnseal._errors, LocalError);
pyo3::import_exception!(ndnseal._errors, NetworkError);
pyo3::import_exception!(ndnseal._errors, NotFoundError);
pyo3::import_exception!(ndnseal._errors, NotServedError);
pyo3::import_exception!(ndnseal._errors, TrustError);
pyo3::import_exception!(ndnseal._errors, UsageError);

/// The exception for `error`. Making one needs no GIL.
pub(crate) fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match &error {
        Error::File(FileError::Io(_, _, cause)) => {
            LocalError::new_err((message, cause.raw_os_error()))
        }
        Error::Download(DownloadError::NotListed { .. }) => NotFoundError::new_err(message),
        // No signature vouches for "not here", so it is the network's failure and no absence.
        _ if error.is_not_found() && error.fault() == Fault::Network => {
            NotServedError::new_err(message)
        }
        _ => with_fault(error.fault(), message),
    }
}

/// Names the file at `path` in an error about its contents.
pub(crate) fn unusable(path: &Path) -> impl Fn(ndnseal_security::Error) -> PyErr {
    move |error| with_fault(error.fault(), format!("cannot use {path:?}: {error}"))
}

pub(crate) fn parse<T: FromStr<Err: Display>>(text: &str) -> PyResult<T> {
    text.parse().map_err(|error: T::Err| UsageError::new_err(error.to_string()))
}

pub(crate) fn parse_name(text: &str) -> PyResult<Name> {
    ndnseal_transfer::parse_name(text).map_err(UsageError::new_err)
}

/// The argument called `what`, which is in seconds.
pub(crate) fn duration(what: &str, seconds: f64) -> PyResult<Duration> {
    /// A thousand years, which any clock can add.
    const MAX_SECONDS: f64 = 3.2e10;
    if seconds > 0.0 && seconds <= MAX_SECONDS {
        return Ok(Duration::from_secs_f64(seconds));
    }
    Err(UsageError::new_err(format!(
        "{what} is {seconds} seconds; give more than 0, and at most a thousand years"
    )))
}

fn with_fault(fault: Fault, message: String) -> PyErr {
    match fault {
        Fault::Usage => UsageError::new_err(message),
        Fault::Verification => TrustError::new_err(message),
        Fault::Network => NetworkError::new_err(message),
        _ => LocalError::new_err(message),
    }
}
