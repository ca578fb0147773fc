//! A pcap file of a forwarder's packets, each in a made-up Ethernet frame.
//!
//! A thread writes it, so that a slow disk or reader costs packets in the file and none on the wire.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, SystemTime};

use ndnseal_files::write::create_file;
use ndnseal_net::{Direction, FaceId};
use ndnseal_packet::Frame;

use crate::failure::{Failure, Result};
use crate::{output, values};

/// Little-endian pcap 2.4 with times in microseconds, frames of up to 65,535 bytes, and Ethernet.
const FILE_HEADER: &[u8; 24] =
    b"\xd4\xc3\xb2\xa1\x02\0\x04\0\0\0\0\0\0\0\0\0\xff\xff\0\0\x01\0\0\0";
const RECORD_HEADER_LEN: usize = 16;
const ETHERNET_HEADER_LEN: usize = 14;
const ETHERTYPE_NDN: u16 = 0x8624;

/// Packets that wait for the writer: at most 36 MB.
const BACKLOG: usize = 4096;
/// The packets in one write.
const BATCH: usize = 64;
/// How long a writer that is stuck may delay the exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
#[group(id = "capturing")]
pub(crate) struct Args {
    /// Record every packet in this new file or named pipe, as pcap for Wireshark
    #[arg(long, value_name = "FILE", help_heading = "Monitoring")]
    capture: Option<PathBuf>,
    /// Stop recording before the capture is larger than this [default: 1GiB]
    #[arg(long, value_name = "BYTES", value_parser = values::size, requires = "capture", help_heading = "Monitoring")]
    capture_size: Option<u64>,
}

/// The forwarder's end of a capture.
pub(crate) struct Recorder {
    /// `None` once the capture has ended.
    records: Option<SyncSender<Vec<u8>>>,
    room: u64,
    missed: u64,
}

/// Dropped after the [`Recorder`], it waits for the last packets to be written.
pub(crate) struct Flusher(Receiver<()>);

impl Args {
    /// A named pipe makes this wait for its reader.
    pub(crate) fn start(&self) -> Result<Option<(Recorder, Flusher)>> {
        let Some(path) = self.capture.clone() else { return Ok(None) };
        let file = create(&path).map_err(|error| Failure::io("capture to", &path, error))?;
        let (records, backlog) = mpsc::sync_channel(BACKLOG);
        let (running, ended) = mpsc::channel();
        thread::spawn(move || {
            let _running = running;
            if let Err(error) = write_records(file, &backlog) {
                tracing::warn!(path = output::path(&path), %error, "capture ended");
            }
        });
        let room = self.capture_size.unwrap_or(1 << 30).saturating_sub(FILE_HEADER.len() as u64);
        Ok(Some((Recorder { records: Some(records), room, missed: 0 }, Flusher(ended))))
    }
}

impl Recorder {
    pub(super) fn record(&mut self, face: FaceId, direction: Direction, frame: &Frame) {
        let Some(records) = &self.records else { return };
        let record = encode(SystemTime::now(), face, direction, frame);
        let Some(room) = self.room.checked_sub(record.len() as u64) else {
            tracing::warn!("capture ended: it has reached --capture-size");
            self.records = None;
            return;
        };
        match records.try_send(record) {
            Ok(()) => self.room = room,
            Err(TrySendError::Full(_)) => {
                if self.missed == 0 {
                    tracing::warn!("the capture is written too slowly, and misses packets");
                }
                self.missed += 1;
            }
            Err(TrySendError::Disconnected(_)) => self.records = None,
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.missed > 0 {
            tracing::warn!(missed = self.missed, "the capture lacks packets");
        }
    }
}

impl Drop for Flusher {
    fn drop(&mut self) {
        let _ = self.0.recv_timeout(EXIT_GRACE);
    }
}

/// Opens `path` and writes the header, unless that would lose what the file holds.
fn create(path: &Path) -> io::Result<File> {
    let mut file = match fs::metadata(path) {
        Ok(found) if found.is_file() && !is_blank(path, found.len())? => {
            return Err(io::Error::other("it exists; remove it, or name another file"));
        }
        Ok(_) => File::options().write(true).open(path)?,
        // Packets may hold what only their consumers should see.
        Err(_) => create_file(path, 0o600)?,
    };
    file.write_all(FILE_HEADER)?;
    Ok(file)
}

/// Whether a file is empty, or the capture of a forwarder that never got a packet.
fn is_blank(path: &Path, len: u64) -> io::Result<bool> {
    Ok(len == 0 || len == FILE_HEADER.len() as u64 && fs::read(path)? == FILE_HEADER)
}

fn write_records(mut file: File, backlog: &Receiver<Vec<u8>>) -> io::Result<()> {
    let mut written = FILE_HEADER.len() as u64;
    let mut batch = Vec::new();
    for first in backlog {
        batch.clear();
        batch.extend_from_slice(&first);
        for record in backlog.try_iter().take(BATCH - 1) {
            batch.extend_from_slice(&record);
        }
        if let Err(error) = file.write_all(&batch) {
            // Half a record would make the file unreadable to some. A pipe cannot be cut.
            let _ = file.set_len(written);
            return Err(error);
        }
        written += batch.len() as u64;
    }
    Ok(())
}

fn encode(time: SystemTime, face: FaceId, direction: Direction, frame: &Frame) -> Vec<u8> {
    let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let len = ETHERNET_HEADER_LEN + frame.encoded_len();
    let mut record = Vec::with_capacity(RECORD_HEADER_LEN + len);
    // The length comes twice: as captured, and as it was.
    for field in [time.as_secs() as u32, time.subsec_micros(), len as u32, len as u32] {
        record.extend_from_slice(&field.to_le_bytes());
    }
    let (destination, source) = match direction {
        Direction::In => (0, u64::from(face)),
        Direction::Out => (u64::from(face), 0),
    };
    record.extend_from_slice(&address(destination));
    record.extend_from_slice(&address(source));
    record.extend_from_slice(&ETHERTYPE_NDN.to_be_bytes());
    frame.encode(&mut record);
    record
}

/// A locally administered address that reads as the face's number in decimal: 257 is
/// `02:00:00:00:02:57`.
fn address(mut face: u64) -> [u8; 6] {
    let mut address = [2, 0, 0, 0, 0, 0];
    for byte in address[1..].iter_mut().rev() {
        *byte = (face / 10 % 10 * 16 + face % 10) as u8;
        face /= 100;
    }
    address
}
