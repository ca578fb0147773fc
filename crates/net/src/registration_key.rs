//! A key with which prefixes are registered at another host's forwarder.

use std::sync::Arc;
use std::time::SystemTime;

use ndnseal_packet::MAX_PACKET_LEN;
use ndnseal_security::Signer;

use crate::Error;
use crate::face::{CommandOptions, Credentials, Verb};

/// A key that signs `/localhop` registrations, with the certificates that a forwarder may ask for.
/// Cloning it is cheap.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// use ndnseal_net::{Face, Node, NodeConfig, RegistrationKey};
/// use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let key = PrivateKey::generate(Algorithm::EcdsaP256)?;
/// let day = Duration::from_secs(86_400);
/// let signer = Signer::self_signed(key, &"/lab".parse()?, SystemTime::now().into(), day)?;
///
/// let mut config = NodeConfig::default();
/// config.forwarder.registration_trust = Trust::new([signer.certificate().clone()]);
/// let hub = Node::spawn(config);
/// let uri = hub.listen(&"udp://127.0.0.1:0".parse()?).await?;
///
/// let mut face = Face::connect(&uri).await?;
/// face.set_registration_key(RegistrationKey::new(signer)?);
/// face.register(&"/lab/data".parse()?).await?;
/// assert!(face.register(&"/elsewhere".parse()?).await.is_err());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct RegistrationKey(pub(crate) Credentials);

impl RegistrationKey {
    /// Refuses a key whose certificate is not valid now, or whose signatures fit in no command.
    pub fn new(signer: Signer) -> Result<Self, Error> {
        let certificate = signer.certificate().clone();
        let key = certificate.key_name().clone();
        let unusable = |cause| Error::UnusableKey { key: key.clone(), cause: Box::new(cause) };
        certificate.check_validity(SystemTime::now().into()).map_err(unusable)?;

        let credentials = Credentials::Key(Arc::new(signer));
        let trial = credentials
            .command(Verb::Register, certificate.identity(), CommandOptions::default())
            .map_err(unusable)?;
        if trial.wire().len() > MAX_PACKET_LEN {
            return Err(Error::SignatureTooLarge { key });
        }
        Ok(Self(credentials))
    }
}
