//! An HTTP server for one page, with a bound on all that a client can make it hold or do.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::failure::{Failure, Result};

/// Past this the oldest is closed, so that idle connections cannot keep a scraper out.
const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_LEN: usize = 8192;
const MAX_HEADERS: usize = 64;
/// Prometheus's own default timeout for a scrape.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);
/// After each page, since making one takes the forwarder from its packets; and after a failed accept.
const PAUSE: Duration = Duration::from_millis(100);

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Where connections ask for the page.
type Orders = mpsc::Sender<oneshot::Sender<Arc<str>>>;

/// What a request calls for.
enum Verdict {
    Page,
    HeadersOfPage,
    Refusal(&'static str),
}

/// Serves at `/metrics` what `render` gives, until that fails.
pub(super) async fn serve(
    listener: TcpListener,
    render: impl AsyncFn() -> Result<String>,
) -> Failure {
    let (orders, mut waiting) = mpsc::channel::<oneshot::Sender<Arc<str>>>(MAX_CONNECTIONS);
    let fill_orders = async {
        let mut batch = Vec::new();
        loop {
            waiting.recv_many(&mut batch, MAX_CONNECTIONS).await;
            let page = match render().await {
                Ok(page) => Arc::<str>::from(page),
                Err(failure) => return failure,
            };
            for order in batch.drain(..) {
                let _ = order.send(page.clone());
            }
            sleep(PAUSE).await;
        }
    };
    tokio::select! {
        failure = fill_orders => failure,
        never = accept(listener, orders) => match never {},
    }
}

async fn accept(listener: TcpListener, orders: Orders) -> Infallible {
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
            // Its descriptor is free only once it has ended.
            let _ = oldest.await;
        }
        let answered = timeout(CONNECTION_LIFETIME, answer(stream, orders.clone()));
        connections.push_back(tokio::spawn(answered));
    }
}

async fn answer(mut stream: TcpStream, orders: Orders) -> io::Result<()> {
    let verdict = read_request(&mut stream).await?;
    let (status, body) = match verdict {
        Verdict::Refusal(status) => (status, Arc::from(format!("{status}: try GET /metrics\n"))),
        Verdict::Page | Verdict::HeadersOfPage => {
            let (order, page) = oneshot::channel();
            orders.send(order).await.map_err(io::Error::other)?;
            ("200 OK", page.await.map_err(io::Error::other)?)
        }
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.set_nodelay(true)?;
    stream.write_all(head.as_bytes()).await?;
    if !matches!(verdict, Verdict::HeadersOfPage) {
        stream.write_all(body.as_bytes()).await?;
    }
    stream.shutdown().await?;
    // Closing with bytes unread would reset the connection, and could take the answer with it.
    let mut rest = stream.take(MAX_REQUEST_LEN as u64);
    tokio::io::copy(&mut rest, &mut tokio::io::sink()).await?;
    Ok(())
}

async fn read_request(stream: &mut TcpStream) -> io::Result<Verdict> {
    let mut buffer = vec![0; MAX_REQUEST_LEN];
    let mut len = 0;
    while len < buffer.len() {
        match stream.read(&mut buffer[len..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => len += count,
        }
        if let Some(verdict) = judge(&buffer[..len]) {
            return Ok(verdict);
        }
    }
    Ok(Verdict::Refusal("431 Request Header Fields Too Large"))
}

/// `None` while the request is incomplete.
fn judge(bytes: &[u8]) -> Option<Verdict> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(bytes) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) => return None,
        Err(_) => return Some(Verdict::Refusal("400 Bad Request")),
    }
    let path = request.path.and_then(|target| target.split('?').next());
    Some(match (request.method, path) {
        (Some("GET"), Some("/metrics")) => Verdict::Page,
        (Some("HEAD"), Some("/metrics")) => Verdict::HeadersOfPage,
        (Some("GET" | "HEAD"), _) => Verdict::Refusal("404 Not Found"),
        _ => Verdict::Refusal("405 Method Not Allowed"),
    })
}
