//! nginx, serving a lab's folder on a host of its own.

use std::fs;

use crate::Result;
use crate::lab::{Lab, Process};
use crate::network::Host;

/// Starts it with `directives` in its one server, and waits until it answers on port 80.
pub(crate) fn start(lab: &Lab, host: &Host, directives: &str) -> Result<Process> {
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; server {{ listen 80; root .; {directives} }} }}"
    );
    fs::write(lab.path("nginx.conf"), configuration)?;
    let mut command = lab.command(&format!("{host} nginx -e stderr -c nginx.conf -p"));
    let mut nginx = lab.spawn(command.arg(lab.path("")))?;
    let probe = format!("{host} curl --silent --fail --head http://127.0.0.1/nginx.conf");
    nginx.wait_until(|| lab.run(&probe).is_ok())?;
    Ok(nginx)
}
