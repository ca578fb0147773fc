//! Our signatures, KEMs and hashes, one operation at a time.

mod hashes;
mod ml_dsa;
mod suite;

use std::convert::Infallible;
use std::hint::black_box;

pub use self::hashes::hash_speeds;
pub use self::ml_dsa::{MESSAGES, ML_DSA_SETS, SIGNATURE_OPERATIONS, SignatureScheme, ml_dsa};
pub use self::suite::{Contender, KEM_OPERATIONS, SLH_OPERATIONS, input, ml_kem_b, slh_dsa_b};
use crate::{Clock, Summary, Table, Trial, Until};

/// Does an operation on the input with this number.
pub type Operation<'a> = Box<dyn Fn(usize) + 'a>;

/// `work` as an [`Operation`] whose result the compiler cannot optimise away.
pub fn operation<'a, T>(work: impl Fn(usize) -> T + 'a) -> Operation<'a> {
    Box::new(move |number| consume(work(number)))
}

/// Times the operation of each row and column in `rounds` turns of `batch` calls, and gives the
/// `figure` of its times, in µs a call.
pub fn microseconds<'a>(
    cells: impl IntoIterator<Item = ([String; 2], Operation<'a>)>,
    (clock, rounds, batch): (Clock, usize, usize),
    figure: fn(&Summary) -> f64,
) -> Table {
    let mut trial = Trial::<Infallible>::default();
    for ([row, column], operation) in cells {
        let call = move |number| {
            operation(number);
            Ok(())
        };
        trial.add_calls([&row, &column], clock, [rounds * batch, rounds], call);
    }
    let Ok(table) = trial.table(Until::Rounds(rounds), |times| 1e6 * figure(times));
    table
}

/// Keeps the compiler from optimising away the work that made `value`.
pub fn consume<T>(value: T) {
    black_box(&value);
}

/// Holds a key for the rest of the run, so that closures can share it.
pub fn keep<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
