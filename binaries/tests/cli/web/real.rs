//! A real web server, and real sockets.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::*;

const NEW_TLS_KEY: &str =
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1";

/// Fetches, reads a range of, lists and mirrors all that `r` holds, with `source` after `--connect`.
pub(super) fn use_repository(lab: &Lab, added: &[String], source: &str) {
    fetch_every_kind(lab, added, source);
    let from = format!("--trust lab.cert --connect {source}");
    assert!(lab.run(&format!("ndnseal get /lab/large {from} -o -")) == lab.read("large"));
    let part = lab.run(&format!("ndnseal get /lab/large {from} --range 9000000-9001023 -o -"));
    assert_eq!(part, lab.read("large")[9_000_000..9_001_024]);
    assert!(!lab.stderr().contains("warning"), "{}", lab.stderr());
    assert_eq!(lab.listed(&format!("ndnseal ls /lab {from}")).len(), 13);
    lab.run(&format!("ndnseal mirror /lab --repo m {from}"));
    assert_eq!(lab.stored("m"), lab.stored("r"));
}

pub(super) fn fill_repository(lab: &Lab) -> Vec<String> {
    lab.write("large", noise(20 << 20));
    lab.add("large", "/lab/large");
    add_every_kind(lab)
}

/// Makes `ca.pem`, and a certificate of it for 127.0.0.1 with its key.
fn make_tls_keys(lab: &Lab) {
    lab.run(&format!("{NEW_TLS_KEY} -subj /CN=authority -keyout ca.key -out ca.pem"));
    lab.run(&format!(
        "{NEW_TLS_KEY} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
}

/// Serves the lab's folder on two ports of loopback: plain, and over TLS.
fn start_nginx(lab: &Lab) -> (Process, [u16; 2]) {
    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [plain, secure] = free.map(|listener| listener.local_addr().unwrap().port());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path temporary;")).concat();
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
             log_format protocol $server_protocol; log_format bytes $body_bytes_sent;
             proxy_cache_path cache keys_zone=files:1m;
             {temporary} access_log off; sendfile on; gzip on; gzip_types *;
             server {{
                 listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl http2;
                 ssl_certificate server.pem; ssl_certificate_key server.key;
                 root .; access_log protocols protocol;
                 location /status {{ stub_status; }}
                 location /far/ {{ alias r/; limit_rate 32m; access_log drawn bytes; }}
                 location /cached/ {{
                     proxy_pass http://127.0.0.1:{plain}/far/;
                     proxy_cache files; proxy_cache_valid 1h;
                 }}
                 rewrite ^/up/(.*) https://127.0.0.1:{secure}/r/$1 redirect;
                 rewrite ^/down/(.*) http://127.0.0.1:{plain}/r/$1 redirect;
             }}
         }}"
    );
    lab.write("nginx.conf", configuration);
    let nginx = lab.spawn(lab.command("nginx -e stderr -c nginx.conf -p").arg(lab.path("")));
    eventually("nginx listens", || TcpStream::connect(("127.0.0.1", secure)).ok());
    (nginx, [plain, secure])
}

#[test]
#[ignore = "needs nginx and openssl"]
fn nginx_is_a_source_over_http() {
    let lab = Lab::with_key();
    let added = fill_repository(&lab);
    make_tls_keys(&lab);
    let (_nginx, [port, _]) = start_nginx(&lab);
    use_repository(&lab, &added, &format!("http://127.0.0.1:{port}/r"));
}

#[test]
#[ignore = "needs nginx and openssl"]
fn nginx_is_a_source_over_tls() {
    let lab = Lab::with_key();
    let added = fill_repository(&lab);
    make_tls_keys(&lab);
    let (_nginx, [plain, port]) = start_nginx(&lab);
    use_repository(&lab, &added, &format!("https://127.0.0.1:{port}/r --tls-ca ca.pem"));

    let list = "ndnseal ls /lab --names --trust lab.cert --connect";
    let secure = format!("{list} https://127.0.0.1:{port}/r");
    lab.refuses(&secure, 4, "UnknownIssuer");
    lab.run_command(lab.command(&secure).env("SSL_CERT_FILE", "ca.pem"));
    let misnamed = format!("{list} https://localhost:{port}/r --tls-ca ca.pem");
    lab.refuses(&misnamed, 4, "not valid for name");
    lab.refuses(&format!("{list} https://127.0.0.1:{plain}/r"), 4, "TLS with");
    lab.run(&format!("{list} http://127.0.0.1:{plain}/up --tls-ca ca.pem"));
    let down = format!("{list} https://127.0.0.1:{port}/down --tls-ca ca.pem");
    lab.refuses(&down, 4, "from https to http");
}

#[test]
#[ignore = "needs nginx and openssl"]
fn a_self_signed_certificate_counts_if_it_is_given_valid_and_for_that_name() {
    let lab = Lab::with_key();
    lab.write("file", "content");
    lab.add("file", "/lab/file");
    lab.run(&format!(
        "{NEW_TLS_KEY} -subj /CN=server -keyout server.key -out server.pem
         -addext subjectAltName=IP:127.0.0.1"
    ));
    let (nginx, [_, port]) = start_nginx(&lab);
    let get = get_from(&format!("https://127.0.0.1:{port}/r"));
    lab.refuses(&get, 4, "TLS with");
    lab.copies(&format!("{get} --tls-ca server.pem"));
    assert!(String::from_utf8(lab.read("protocols")).unwrap().lines().all(|it| it == "HTTP/2.0"));
    let misnamed = get.replace("127.0.0.1", "localhost");
    lab.refuses(&format!("{misnamed} --tls-ca server.pem"), 4, "not valid for name");

    // As Notepad and PowerShell save it, and as `cat` joins such files.
    lab.run(&format!("{NEW_TLS_KEY} -subj /CN=other -keyout other.key -out other.pem"));
    let pem = String::from_utf8(lab.read("server.pem")).unwrap();
    let marked = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [[lab.read("other.pem"), marked.clone().into()].concat(), marked.into(), wide] {
        lab.write("saved.pem", saved);
        lab.copies(&format!("{get} --tls-ca saved.pem"));
    }

    drop(nginx);
    lab.run("openssl x509 -in server.pem -key server.key -days -1 -out expired.pem");
    lab.write("server.pem", lab.read("expired.pem"));
    let (_nginx, [_, port]) = start_nginx(&lab);
    let get = get_from(&format!("https://127.0.0.1:{port}/r"));
    lab.refuses(&format!("{get} --tls-ca server.pem"), 4, "xpired");
}

#[test]
#[ignore = "needs nginx and openssl"]
fn a_cold_proxy_cache_draws_little_more_than_is_fetched() {
    const LEN: usize = 100 << 20;
    let lab = Lab::with_key();
    lab.write("file", noise(LEN));
    lab.add("file", "/lab/file");
    make_tls_keys(&lab);
    let (_nginx, [port, _]) = start_nginx(&lab);
    lab.copies(&get_from(&format!("http://127.0.0.1:{port}/cached")));
    // A copy that is still being drawn is logged only when it ends.
    eventually("the cache is idle", || {
        let status = lab.run(&format!("curl --silent http://127.0.0.1:{port}/status"));
        String::from_utf8(status).unwrap().contains("Writing: 1 ").then_some(())
    });
    let log = String::from_utf8(lab.read("drawn")).unwrap();
    let drawn: usize = log.lines().map(|line| line.parse::<usize>().unwrap()).sum();
    assert!((LEN..LEN * 5 / 2).contains(&drawn), "{log}");
}

#[test]
#[ignore = "needs a mount namespace, and IPv6 on loopback"]
fn a_host_whose_ipv6_is_silent_is_reached_over_ipv4() {
    let (mut lab, server) = served(1000);
    // Once its backlog is full, a listener leaves new connections unanswered.
    let silent = TcpListener::bind(("::1", server.address.port())).unwrap();
    let address = silent.local_addr().unwrap();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_millis(300)).ok();
    while connect().is_some() {}

    lab.write("hosts", "::1 dual.test\n127.0.0.1 dual.test\n");
    let script = r#"mount --bind hosts /etc/hosts && exec "$@""#;
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-"];
    lab.wrapper = wrapper.map(Into::into).into();
    lab.copies(&get_from(&format!("http://dual.test:{}/r", address.port())));
}
