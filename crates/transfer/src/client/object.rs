//! Fetching the segmented objects of other NDN programs.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use ndnseal_files::{Context, FileError};
use ndnseal_packet::Name;
use ndnseal_proto::consumer::NdnSource;
use ndnseal_proto::object::{Object, ObjectFetcher};
use ndnseal_security::VerifiedData;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Client;
use super::runtime::ClientFace;
use crate::{AtomicFile, Error};

/// Verified segments that wait for the disk or the pipe.
const WRITE_QUEUE: usize = 64;

impl Client {
    /// Opens an object that has no manifest, and whose every segment a trusted key has signed, as
    /// ndnd, python-ndn and NDNts publish. [`open`](Self::open) gives [`Error::Unsigned`] for these.
    ///
    /// It takes the version that `name` ends in, or else the newest, by the rules of `open`.
    pub async fn open_object(&self, name: &Name) -> Result<Object, Error> {
        Ok(self.objects()?.open(name).await?)
    }

    /// Writes `object` to the file `path`, whole or not at all, and gives its length. An existing
    /// file is an error unless `replace` is set.
    pub async fn download_object(
        &self,
        object: &Object,
        path: &Path,
        replace: bool,
    ) -> Result<u64, Error> {
        if path.symlink_metadata().is_ok() && (!replace || path.is_dir()) {
            return Err(FileError::Exists(path.into()).into());
        }
        let file = AtomicFile::create(path, 0o666)?;
        let (file, len) = self.pour(object, file, |file, bytes| Ok(file.write(bytes)?)).await?;
        crate::blocking(move || if replace { file.replace() } else { file.keep_new() }).await?;
        Ok(len)
    }

    /// Writes the verified segments of `object` to `writer` in order, and gives their length.
    pub async fn write_object_to(
        &self,
        object: &Object,
        writer: impl Write + Send + 'static,
    ) -> Result<u64, Error> {
        let output = Path::new("the output");
        let written = self
            .pour(object, writer, |to, bytes| Ok(to.write_all(bytes).doing("write", output)?));
        let (mut writer, len) = written.await?;
        crate::blocking(move || writer.flush()).await.doing("write", output)?;
        Ok(len)
    }

    /// Has a thread that may block `write` each segment to `sink`.
    async fn pour<S: Send + 'static>(
        &self,
        object: &Object,
        mut sink: S,
        write: impl Fn(&mut S, &[u8]) -> Result<(), Error> + Send + 'static,
    ) -> Result<(S, u64), Error> {
        let (segments, mut queue) = mpsc::channel::<VerifiedData>(WRITE_QUEUE);
        let writing = crate::blocking(move || {
            while let Some(segment) = queue.blocking_recv() {
                write(&mut sink, segment.content())?;
            }
            Ok::<_, Error>(sink)
        });
        let (started, rate_limit, mut len) = (Instant::now(), self.options().rate_limit, 0);
        let fetcher = self.objects()?;
        let total = &mut len;
        let reading = fetcher.read(object, move |segment| {
            *total += segment.content().len() as u64;
            let earliest = rate_limit
                .map(|rate| started + Duration::from_secs_f64(*total as f64 / rate.get() as f64));
            let segments = segments.clone();
            async move {
                if let Some(earliest) = earliest {
                    sleep_until(earliest).await;
                }
                segments.send(segment).await.is_ok()
            }
        });
        let (sink, read) = tokio::join!(writing, reading);
        read?;
        Ok((sink?, len))
    }

    fn objects(&self) -> Result<ObjectFetcher<'_, Self, NdnSource<ClientFace>>, Error> {
        Ok(ObjectFetcher { policy: self.policy(), network: self, faces: &**self.ndn()? })
    }
}
