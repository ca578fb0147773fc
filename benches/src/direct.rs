//! A server and a client on loopback, with no forwarder between them: ours, HTTPS and sendme.

use std::path::Path;
use std::time::Instant;

use crate::contest::{self, Settings};
use crate::lab::{GET, Lab, SIGN, installed};
use crate::network::{Host, Network};
use crate::results::Results;
use crate::sendme::{self, Sender};
use crate::transfer::MIB;
use crate::{Result, nginx};

pub(crate) const TCP: &str = "ndnseal tcp://";
pub(crate) const UDP: &str = "ndnseal udp://";
pub(crate) const HTTPS: &str = "nginx and curl";

const LOOPBACK: &str = "127.0.0.1";
const TLS_KEY: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1
    -subj /CN=bench -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.pem";
const TLS: &str =
    "listen 443 ssl; ssl_protocols TLSv1.3; ssl_certificate tls.pem; ssl_certificate_key tls.key;";

const AES: &str = "TLS_AES_128_GCM_SHA256";
const CHACHA: &str = "TLS_CHACHA20_POLY1305_SHA256";
const LARGE_BUFFERS: &str = "output_buffers 1 256k; ssl_buffer_size 256k;";
/// Where the kernel cannot encrypt, nginx does.
const KERNEL_TLS: &str = "sendfile on; ssl_conf_command Options KTLS;";

enum Pair {
    Ours { scheme: &'static str },
    Https { cipher: &'static str, directives: &'static str },
    Sendme,
}

pub(crate) fn pairs(ndnseal: &Path, results: &mut Results) -> Result {
    let lab = Lab::in_memory(ndnseal)?;
    Network::install(&lab)?;
    lab.noise("file", MIB)?;
    lab.run(&format!("ndnseal sign file {SIGN}"))?;

    let mut rows: Vec<Settings<Pair>> = vec![
        vec![(TCP.into(), Pair::Ours { scheme: "tcp" })],
        vec![(UDP.into(), Pair::Ours { scheme: "udp" })],
    ];
    if installed(&["nginx", "curl", "openssl"]) {
        lab.run(TLS_KEY)?;
        let settings = [
            ("AES-128", AES, ""),
            ("AES-128, large buffers", AES, LARGE_BUFFERS),
            ("AES-128, sendfile", AES, KERNEL_TLS),
            ("ChaCha20, large buffers", CHACHA, LARGE_BUFFERS),
        ];
        let setting = |(name, cipher, directives)| {
            (format!("{HTTPS}, {name}"), Pair::Https { cipher, directives })
        };
        rows.push(settings.map(setting).into());
    }
    if installed(&["sendme"]) {
        rows.push(vec![(sendme::ROW.into(), Pair::Sendme)]);
    }
    let network = Network::new(&lab, "0%")?;
    contest::hold(results, "direct", rows, |pair| pair.run(&lab, &network.server))?;
    Ok(())
}

impl Pair {
    /// Moves `file` through new processes and compares the copy. Gives the client's seconds.
    fn run(&self, lab: &Lab, host: &Host) -> Result<f64> {
        let (seconds, copy) = match self {
            Self::Ours { scheme } => {
                let uri = format!("{scheme}://{LOOPBACK}:6363");
                let _put = lab.serve(&format!("{host} ndnseal put file --listen {uri}"))?;
                (lab.time(&format!("{host} {} copy", GET.replace("@socket", &uri)))?, "copy")
            }
            Self::Https { cipher, directives } => {
                let directives =
                    format!("{TLS} ssl_conf_command Ciphersuites {cipher}; {directives}");
                let _nginx = nginx::start(lab, host, &directives)?;
                let curl = format!("curl --silent --fail --cacert tls.pem https://{LOOPBACK}/file");
                (lab.time(&format!("{host} {curl} -o copy"))?, "copy")
            }
            Self::Sendme => {
                let sender = Sender::start(lab, host, LOOPBACK)?;
                let started = Instant::now();
                lab.spawn(&mut sender.receiver(host))?.finish()?;
                (started.elapsed().as_secs_f64(), sendme::COPY)
            }
        };
        lab.run(&format!("cmp file {copy}"))?;
        lab.remove(copy)?;
        Ok(seconds)
    }
}
