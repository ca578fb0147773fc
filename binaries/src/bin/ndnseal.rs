//! Publishes and fetches large files over Named Data Networking, verified under one signature.

fn main() -> std::process::ExitCode {
    ndnseal::main(None)
}
