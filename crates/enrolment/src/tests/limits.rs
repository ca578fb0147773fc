//! The bounds on time, guesses, open requests and rates.

use super::*;
use crate::wire::code;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_pin_lasts_an_hour() {
    let mut lab = Lab::new();
    let (mut early, early_pin) = lab.await_pin(request("/lab/a", Suite::Standard)).unwrap();
    let (mut late, late_pin) = lab.await_pin(request("/lab/b", Suite::Standard)).unwrap();
    lab.time += SECOND * 3600;
    assert!(matches!(lab.try_pin(&mut early, &early_pin), Ok(Step::Done(_))));
    lab.time += SECOND;
    assert_eq!(refusal(lab.try_pin(&mut late, &late_pin)), code::OUT_OF_TIME);
}

#[test]
fn a_request_signed_long_ago_is_refused() {
    let mut lab = Lab::new();
    let (mut requester, step) = lab.start(request("/lab/a", Suite::Standard)).unwrap();
    lab.time += SECOND * 121;
    assert_eq!(refusal(lab.carry(&mut requester, step)), code::BAD_SIGNATURE);
}

#[test]
fn guessing_six_digits_across_requests_is_stopped_and_locks_out_no_other_suite() {
    let mut lab = Lab::new();
    for _ in 0..10 {
        let (mut guesser, _) = lab.await_pin(request("/lab/a", Suite::Standard)).unwrap();
        for _ in 0..3 {
            let _ = lab.try_pin(&mut guesser, &Pin::new("wrong"));
        }
    }
    assert_eq!(refusal(lab.enrol(request("/lab/a", Suite::Standard))), code::UNAVAILABLE);
    lab.enrol(request("/lab/a", Suite::PostQuantum)).unwrap();
    lab.time += SECOND * 3600;
    lab.enrol(request("/lab/a", Suite::Standard)).unwrap();
}

#[test]
fn requests_that_wait_for_a_pin_are_bounded_and_leave_room_for_renewals() {
    let mut lab = Lab::new();
    let alice = lab.member("/lab/alice", Algorithm::Ed25519);
    for _ in 0..128 {
        lab.time += SECOND;
        lab.await_pin(request("/lab/x", Suite::PostQuantum)).unwrap();
    }
    assert_eq!(refusal(lab.await_pin(request("/lab/x", Suite::PostQuantum))), code::UNAVAILABLE);
    lab.enrol(renewal(&alice)).unwrap();
}

#[test]
fn strangers_get_a_burst_of_signatures_and_then_ten_a_second_which_spares_open_requests() {
    let mut lab = Lab::new();
    let (mut requester, pin) = lab.await_pin(request("/lab/a", Suite::Standard)).unwrap();
    let flood = |lab: &mut Lab, round: u8| {
        let junk = |n| Interest::builder(name("/lab/CA/NEW")).build_with_parameters(&[round, n]);
        (0..200).filter_map(|n| lab.send(&junk(n))).count()
    };
    assert_eq!(flood(&mut lab, 0), 63);
    lab.time += SECOND;
    assert_eq!(flood(&mut lab, 1), 10);
    assert!(matches!(lab.try_pin(&mut requester, &pin), Ok(Step::Done(_))));
}

#[test]
fn one_holder_cannot_fill_the_record() {
    let mut lab = Lab::new();
    let alice = lab.member("/lab/alice", Algorithm::Ed25519);
    for _ in 1..24 {
        lab.enrol(renewal(&alice)).unwrap();
    }
    assert_eq!(refusal(lab.enrol(renewal(&alice))), code::UNAVAILABLE);
    lab.time += DAY * 2;
    lab.enrol(renewal(&alice)).unwrap();
}
