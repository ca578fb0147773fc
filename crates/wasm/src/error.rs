//! Errors as JavaScript sees them: a sentence, and one of the kinds that `web/lib/error.ts` lists.

use std::fmt::Display;

use js_sys::Function;
use ndnseal_proto::Error;
use ndnseal_proto::trust_policy::TrustError;
use ndnseal_security::{Error as Refusal, Fault, StatementError};
use ndnseal_store::{ReadError, StoreError};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;

use crate::description::object;
use crate::host::FetchError;

pub struct Failure {
    kind: String,
    message: String,
}

impl Failure {
    pub(crate) fn new(kind: &str, message: impl Display) -> Self {
        Self { kind: kind.into(), message: message.to_string() }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new("usage", message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            // The program's advice is about an environment variable.
            Error::Trust(TrustError::UnwritableRecord { cause }) => Self::new(
                "storage",
                format!("cannot remember a version or a revocation: {cause}; make room for that"),
            ),
            _ => Self::new(kind_of(&error), &error),
        }
    }
}

impl From<Failure> for JsValue {
    fn from(Failure { kind, message }: Failure) -> Self {
        object([("kind", kind.into()), ("message", message.into())])
    }
}

/// Has `report` called with the message of a panic, after which no promise will be settled.
#[wasm_bindgen(js_name = onPanic)]
pub fn on_panic(report: Function) {
    let report = SendWrapper::new(report);
    std::panic::set_hook(Box::new(move |panic| {
        let _ = report.call1(&JsValue::NULL, &panic.to_string().into());
    }));
}

fn kind_of(error: &Error) -> &str {
    let cause = match error {
        Error::Source(error) => error.cause().downcast_ref::<ReadError>(),
        _ => None,
    };
    if let Some(ReadError::Store(StoreError::Remote { cause, .. })) = cause
        && let Some(error) = cause.downcast_ref::<FetchError>()
    {
        return &error.kind;
    }
    match (error, cause) {
        (Error::Security(Refusal::Statement(refusal)), _) => match refusal {
            StatementError::Revoked { .. } => "revoked",
            StatementError::Withdrawn { .. } | StatementError::TagWithdrawn { .. } => "withdrawn",
            StatementError::ExpiredList { .. } => "expired",
            _ => "refused",
        },
        (Error::Security(Refusal::Expired(..)), _) => "expired",
        (Error::Security(Refusal::Forged(_)) | Error::NoGenuineCopy(..), _) => "forged",
        (_, Some(ReadError::Damaged(_))) => "forged",
        (_, Some(ReadError::LaterFormat(..))) => "unsupported",
        (_, Some(ReadError::NotARepository(_) | ReadError::Store(StoreError::Missing(_)))) => {
            "not-found"
        }
        (Error::NotServed(_) | Error::Trust(TrustError::TaggedNotServed { .. }), _) => "not-found",
        _ => match error.fault() {
            Fault::Network => "unreachable",
            Fault::Usage => "usage",
            Fault::Local => "storage",
            _ => "refused",
        },
    }
}
