//! WebSocket faces between real processes.

mod lab;

use std::io::{Read, Write};
use std::net::TcpStream;

use lab::{Lab, NAME, PATIENCE, address};

const LEN: usize = 1 << 20;

#[test]
fn a_publication_crosses_websocket_faces_and_no_such_face_is_local() {
    let lab = Lab::new();
    lab.publish(LEN);
    let (_origin, ready) = lab.serve("ndnseal put file --listen ws://127.0.0.1:0");
    let route = format!("--route /lab=ws://{}/any/path", address(&ready, "ws"));
    let (_hub, ready) = lab.serve(&format!("ndnseal forward --listen ws://127.0.0.1:0 {route}"));
    let hub = format!("ws://{}", address(&ready, "ws"));
    lab.fetch(&hub);

    let refused = lab.command(&format!("ndnseal put file --connect {hub}")).output().unwrap();
    assert_eq!(refused.status.code(), Some(4));
}

#[test]
fn a_client_that_stalls_or_speaks_no_websocket_delays_nobody() {
    let lab = Lab::new();
    lab.publish(LEN);
    let (_origin, ready) = lab.serve("ndnseal put file --listen ws://127.0.0.1:0");
    let origin = address(&ready, "ws");
    let _silent = TcpStream::connect(origin).unwrap();
    let mut plain = TcpStream::connect(origin).unwrap();
    plain.set_read_timeout(Some(PATIENCE)).unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    assert_eq!(plain.read(&mut [0]).unwrap(), 0);
    lab.fetch(&format!("ws://{origin}"));
}

#[test]
#[ignore = "needs openssl"]
fn wss_needs_a_certificate_that_the_client_trusts() {
    let lab = Lab::new();
    lab.publish(LEN);
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
               -addext subjectAltName=IP:127.0.0.1";
    lab.run(&format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem"));
    lab.run(&format!(
        "{new} -subj /CN=server -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \
         -addext basicConstraints=CA:FALSE"
    ));
    let errors =
        |line: &str| String::from_utf8(lab.command(line).output().unwrap().stderr).unwrap();
    let put = "ndnseal put file --listen wss://127.0.0.1:0";
    assert!(errors(put).contains("--tls-cert"));
    assert!(errors(&format!("{put} --tls-cert tls.pem --tls-key ca.key")).contains("ca.key"));

    let (_origin, ready) = lab.serve(&format!("{put} --tls-cert tls.pem --tls-key tls.key"));
    let origin = format!("wss://{}", address(&ready, "wss"));
    let get = format!("ndnseal get {NAME} --trust lab.cert --connect {origin}");
    assert!(errors(&get).contains("--tls-ca"), "{}", errors(&get));
    lab.fetch(&format!("{origin} --tls-ca ca.pem"));
    for unusable in ["absent", "ca.key"] {
        let said = errors(&format!("{get} --tls-ca {unusable}"));
        assert!(said.contains(unusable) && said.contains("give a TLS authority's"), "{said}");
        let said = errors(&format!("{put} --tls-cert {unusable} --tls-key tls.key"));
        assert!(said.contains(unusable) && said.contains("check --tls-cert"), "{said}");
    }

    // As over HTTPS, a server may present the certificate that is trusted.
    let (_self_made, ready) = lab.serve(&format!("{put} --tls-cert ca.pem --tls-key ca.key"));
    let self_made = format!("wss://{}", address(&ready, "wss"));
    assert!(errors(&get.replace(&origin, &self_made)).contains("--tls-ca"));
    lab.fetch(&format!("{self_made} --tls-ca ca.pem"));
}
