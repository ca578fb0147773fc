//! `ndnseal get` as a program of its own.

fn main() -> std::process::ExitCode {
    ndnseal::main(Some("get"))
}
