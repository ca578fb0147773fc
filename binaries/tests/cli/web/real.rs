//! Real servers: nginx, which `.ci/web` runs, and SeaweedFS for an S3-compatible store.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use super::*;
use crate::lab::isolated;

/// Fetches, reads a range of, lists and mirrors all that `r` holds, with `source` after `--connect`.
fn use_repository(lab: &Lab, added: &[String], source: &str) {
    fetch_every_kind(lab, added, source);
    let from = format!("--trust lab.cert --connect {source}");
    assert!(lab.run(&format!("ndnseal get /lab/large {from} -o -")) == lab.read("large"));
    let part = lab.run(&format!("ndnseal get /lab/large {from} --range 9000000-9001023 -o -"));
    assert_eq!(part, lab.read("large")[9_000_000..9_001_024]);
    assert!(!lab.stderr().contains("warning"), "{}", lab.stderr());
    assert_eq!(lab.listed(&format!("ndnseal ls /lab {from}")).len(), 13);
    lab.run(&format!("ndnseal mirror /lab --repo m {from}"));
    assert_eq!(lab.read("m/index"), lab.read("r/index"));
}

fn fill_repository(lab: &Lab) -> Vec<String> {
    lab.write("large", noise(20 << 20));
    lab.add("large", "/lab/large");
    add_every_kind(lab)
}

/// Makes `ca.pem`, and a certificate of it for 127.0.0.1 with its key.
fn make_tls_keys(lab: &Lab) {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1";
    lab.run(&format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem"));
    lab.run(&format!(
        "{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key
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
             {temporary} access_log off; sendfile on; gzip on; gzip_types *;
             server {{
                 listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
                 ssl_certificate server.pem; ssl_certificate_key server.key;
                 root .;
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

mod s3 {
    use super::*;

    #[test]
    #[ignore = "needs SeaweedFS's weed, curl, and a network namespace"]
    fn an_s3_bucket_is_a_source() {
        let (lab, _namespace) = isolated();
        lab.run("ndnseal key new /lab --out lab");
        let added = fill_repository(&lab);
        let keys = serde_json::json!([{"accessKey": "owner", "secretKey": "secret"}]);
        let identities = serde_json::json!({"identities": [
            {"name": "owner", "credentials": keys, "actions": ["Admin", "Read", "Write"]},
            {"name": "anonymous", "actions": ["Read:public"]},
        ]});
        lab.write("store/s3.json", identities.to_string());
        let mut weed = lab.command(
            "weed server -dir=store -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
         -master.volumeSizeLimitMB=64 -volume.max=32 -s3 -s3.config=store/s3.json
         -filer.localSocket=store/filer.sock -s3.localSocket=store/s3.sock",
        );
        let _weed = lab.spawn(weed.env("TMPDIR", lab.path("store")).stderr(Stdio::null()));

        let store = "http://127.0.0.1:8333";
        let curl = "curl --silent --fail --aws-sigv4 aws:amz:us-east-1:s3 --user owner:secret
        --header x-amz-content-sha256:UNSIGNED-PAYLOAD";
        let make = |bucket| lab.command(&format!("{curl} --request PUT {store}/{bucket}")).status();
        eventually("the store is up", || make("public").unwrap().success().then_some(()));
        assert!(make("private").unwrap().success());
        for path in lab.walk("r/objects r/versions r/index") {
            let file = path.strip_prefix(lab.path("")).unwrap().display();
            lab.run(&format!("{curl} --retry 5 --upload-file {file} {store}/public/{file}"));
        }
        lab.run(&format!("{curl} --upload-file r/index {store}/private/r/index"));

        use_repository(&lab, &added, &format!("{store}/public/r"));
        let list = format!("ndnseal ls /lab --names --trust lab.cert --connect {store}");
        lab.refuses(&format!("{list}/private/r"), 4, "status 403");
        lab.refuses(&format!("{list}/public/absent"), 4, "is not a repository");
    }
}
