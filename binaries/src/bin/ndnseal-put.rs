//! `ndnseal put` as a program of its own.

fn main() -> std::process::ExitCode {
    ndnseal::main(Some("put"))
}
