//! The host's storage, as the memory of the trust policy.

use ndnseal_proto::trust_policy::{RecordStore, Records, TrustError};
use send_wrapper::SendWrapper;

use super::{Host, Memory, Thrown};

pub(crate) fn records(host: &Host) -> Records {
    Records::new(HostRecords(SendWrapper::new(host.memory())))
}

#[derive(Debug)]
struct HostRecords(SendWrapper<Memory>);

impl RecordStore for HostRecords {
    fn list(&self, folder: &str) -> Result<Vec<String>, TrustError> {
        self.0.list(folder).map_err(|thrown| unreadable(folder, &thrown))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, TrustError> {
        let record = self.0.read(name).map_err(|thrown| unreadable(name, &thrown))?;
        Ok(record.map(|bytes| bytes.to_vec()))
    }

    fn write(&self, name: &str, record: &[u8]) -> Result<(), TrustError> {
        let written = self.0.write(name, &record.into());
        written.map_err(|thrown| TrustError::UnwritableRecord { cause: thrown.message() })
    }

    fn remove(&self, name: &str) {
        let _ = self.0.remove(name);
    }
}

fn unreadable(name: &str, thrown: &Thrown) -> TrustError {
    TrustError::UnreadableRecord { record: name.into(), cause: thrown.message() }
}
