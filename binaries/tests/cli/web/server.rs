//! A web server on loopback that serves a lab's folder, and misbehaves as a test tells it to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::lab::Lab;

pub(super) struct Server {
    pub(super) address: SocketAddr,
    shared: Arc<Shared>,
}

type Quirk = Arc<dyn Fn(&Request, &mut Reply) + Send + Sync>;

struct Shared {
    root: PathBuf,
    quirk: Mutex<Quirk>,
    log: Mutex<Vec<Request>>,
    is_stopped: AtomicBool,
}

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) method: String,
    pub(super) is_for_proxy: bool,
    pub(super) path: String,
    pub(super) query: String,
    headers: Vec<(String, String)>,
    /// How many came before it, since the log was last taken.
    pub(super) number: usize,
    /// The size of its reply, with the headers.
    pub(super) sent: usize,
    root: PathBuf,
}

#[derive(Default)]
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
    /// The connection is closed after this much of the body.
    pub(super) cut_at: Option<usize>,
    /// Nothing is sent until the client gives up.
    pub(super) hangs: bool,
    /// The wait after every 8 KiB.
    pub(super) pause: Duration,
}

impl Server {
    pub(super) fn start(lab: &Lab) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let shared = Arc::new(Shared {
            root: lab.path(""),
            quirk: Mutex::new(Arc::new(|_, _| {})),
            log: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        });
        let server = Self { address, shared: shared.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.is_stopped.load(Relaxed)) {
                let shared = shared.clone();
                thread::spawn(move || shared.converse(&stream?));
            }
        });
        server
    }

    pub(super) fn url(&self, folder: &str) -> String {
        format!("http://{}/{folder}", self.address)
    }

    /// From now on `quirk` may change each honest reply. The log starts afresh.
    pub(super) fn behave(&self, quirk: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) {
        *self.shared.quirk.lock().unwrap() = Arc::new(quirk);
        self.take_log();
    }

    pub(super) fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.log.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Relaxed);
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn converse(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while let Some(mut request) = Request::read(&mut reader, &self.root) {
            let mut log = self.log.lock().unwrap();
            request.number = log.len();
            log.push(request.clone());
            drop(log);
            let body_len = request.header("content-length").map_or(0, |len| len.parse().unwrap());
            io::copy(&mut reader.by_ref().take(body_len), &mut io::sink())?;
            let mut reply = request.reply(request.range());
            let quirk = self.quirk.lock().unwrap().clone();
            quirk(&request, &mut reply);
            if reply.hangs {
                return io::copy(&mut reader, &mut io::sink()).map(drop);
            }
            let wire = reply.encode();
            if let Some(logged) = self.log.lock().unwrap().get_mut(request.number) {
                logged.sent = wire.len();
            }
            for piece in wire.chunks(if reply.pause.is_zero() { usize::MAX } else { 8192 }) {
                stream.write_all(piece)?;
                thread::sleep(reply.pause);
            }
            if reply.cut_at.is_some_and(|at| at < reply.body.len()) {
                break;
            }
        }
        Ok(())
    }
}

impl Request {
    fn read(reader: &mut impl BufRead, root: &Path) -> Option<Self> {
        // TLS starts otherwise, and gets no answer.
        reader.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let mut words = first.split(' ');
        let method = words.next()?.into();
        let mut target = words.next()?;
        // As a proxy, it plays the far end itself, and so connects to nothing.
        let is_for_proxy = target.starts_with("http://");
        if let Some(rest) = target.strip_prefix("http://") {
            target = &rest[rest.find('/')?..];
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let header = |line: String| {
            let (name, value) = line.split_once(": ")?;
            Some((name.to_ascii_lowercase(), value.into()))
        };
        Some(Self {
            method,
            is_for_proxy,
            path: path.into(),
            query: query.into(),
            headers: lines.filter_map(header).collect(),
            number: 0,
            sent: 0,
            root: root.into(),
        })
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn range(&self) -> Option<Range<u64>> {
        let (first, last) = self.header("range")?.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..last.parse::<u64>().ok()? + 1)
    }

    pub(super) fn is_for_content(&self) -> bool {
        self.path.contains("/packs/")
    }

    /// The honest reply, had it asked for `range`.
    pub(super) fn reply(&self, range: Option<Range<u64>>) -> Reply {
        let Ok(file) = File::open(self.root.join(&self.path[1..])) else { return Reply::of(404) };
        if self.method != "GET" || !file.metadata().unwrap().is_file() {
            return Reply::of(405);
        }
        let len = file.metadata().unwrap().len();
        let mut reply = Reply::of(if range.is_some() { 206 } else { 200 });
        let bytes = range.map_or(0..len, |range| range.start..range.end.min(len));
        if reply.status == 206 {
            if bytes.is_empty() {
                return Reply::of(416);
            }
            reply = reply
                .with("Content-Range", format!("bytes {}-{}/{len}", bytes.start, bytes.end - 1));
        }
        reply.body = vec![0; (bytes.end - bytes.start) as usize];
        file.read_exact_at(&mut reply.body, bytes.start).unwrap();
        reply
    }
}

impl Reply {
    pub(super) fn of(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub(super) fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }

    pub(super) fn saying(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    fn encode(&self) -> Vec<u8> {
        let mut head =
            format!("HTTP/1.1 {} -\r\nContent-Length: {}\r\n", self.status, self.body.len());
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        let sent = self.body.len().min(self.cut_at.unwrap_or(usize::MAX));
        [head.as_bytes(), b"\r\n", &self.body[..sent]].concat()
    }
}

/// The bytes that the replies to `log` took.
pub(super) fn traffic(log: &[Request]) -> usize {
    log.iter().map(|request| request.sent).sum()
}
