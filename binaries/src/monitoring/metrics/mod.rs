//! Prometheus metrics, over HTTP.

mod endpoint;
mod forwarder;
mod page;
mod server;

use std::future::pending;
use std::net::SocketAddr;

use ndnseal_net::Node;
use ndnseal_security::Fault;
use serde_json::Value;
use tokio::net::TcpListener;

use self::page::Page;
pub(crate) use self::server::ServerMetrics;
use crate::failure::{Failure, Result};
use crate::output::Output;

#[derive(Debug, clap::Args)]
#[group(id = "metering")]
pub(crate) struct Args {
    /// Serve Prometheus metrics at http://ADDRESS/metrics, to anyone who can connect
    #[arg(long, value_name = "ADDRESS", value_parser = address, help_heading = "Monitoring")]
    metrics: Option<SocketAddr>,
}

/// Where metrics are served, if anywhere.
pub(crate) struct Metrics(Option<(TcpListener, SocketAddr)>);

impl Args {
    pub(crate) async fn bind(&self) -> Result<Metrics> {
        let Some(address) = self.metrics else { return Ok(Metrics(None)) };
        let failure = |error| {
            Failure::new(Fault::Local, format_args!("cannot serve metrics at {address}: {error}"))
        };
        let listener = TcpListener::bind(address).await.map_err(failure)?;
        let bound = listener.local_addr().map_err(failure)?;
        Ok(Metrics(Some((listener, bound))))
    }
}

impl Metrics {
    /// Prints a `ready` line, with the URL added.
    pub(crate) fn announce(&self, output: &Output, mut object: Value, mut text: String) -> Result {
        if let Some((_, address)) = &self.0 {
            let url = format!("http://{address}/metrics");
            text += &format!(" metrics {url}");
            object["metrics"] = url.into();
        }
        output.result(&object, text)
    }

    /// Answers requests, and returns only if `node` has stopped.
    pub(crate) async fn serve(
        self,
        node: Option<&Node>,
        server: Option<&ServerMetrics>,
    ) -> Failure {
        let render = async || {
            let mut page = Page::new();
            if let Some(server) = server {
                server.describe(&mut page);
            }
            if let Some(node) = node {
                forwarder::describe(&node.status().await?, &mut page);
            }
            Ok(page.into_text())
        };
        let answering = async { Some(endpoint::serve(self.0?.0, render).await) };
        let stopping = async { Some(node?.stopped().await) };
        tokio::select! {
            Some(failure) = answering => failure,
            Some(error) = stopping => error.into(),
            else => pending().await,
        }
    }
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    let form = "write an IP address and a port, such as 127.0.0.1:9363 or [::]:9363";
    text.parse().map_err(|_| form)
}
