//! The forwarder in front of a producer.

use crate::{Error, Face, FaceUri, Node, NodeConfig};

/// The forwarder through which a producer is reached: one of its own, or one that is running.
///
/// ```
/// use ndnseal_net::{Frontend, NodeConfig};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let frontend = Frontend::new(vec!["tcp://127.0.0.1:0".parse()?], None, NodeConfig::embedded())?;
/// let mut face = frontend.face().await?;
/// face.register(&"/lab".parse()?).await?;
/// assert!(frontend.open().await?[0].starts_with("tcp://127.0.0.1:"));
/// frontend.shutdown().await;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub enum Frontend {
    /// A forwarder in this process, and where it is to listen.
    Own(Node, Vec<FaceUri>),
    /// Another process's forwarder.
    Running(FaceUri),
}

impl Frontend {
    /// Starts a forwarder with `config`, if there is somewhere to `listen`. Otherwise it is the one
    /// at `connect`, or else the local one.
    pub fn new(
        listen: Vec<FaceUri>,
        connect: Option<FaceUri>,
        config: NodeConfig,
    ) -> Result<Self, Error> {
        if listen.is_empty() {
            return Ok(Self::Running(connect.map_or_else(FaceUri::local_forwarder, Ok)?));
        }
        Ok(Self::Own(Node::spawn(config), listen))
    }

    /// A new face to the forwarder.
    pub async fn face(&self) -> Result<Face, Error> {
        match self {
            Self::Own(node, _) => Ok(node.face()),
            Self::Running(uri) => Face::connect_soon(uri).await,
        }
    }

    /// Lets consumers in, and gives the addresses that they can use. Register the producer's
    /// prefixes first, or an early consumer is told that nobody serves them.
    pub async fn open(&self) -> Result<Vec<String>, Error> {
        match self {
            Self::Own(node, listen) => {
                let mut uris = Vec::new();
                for uri in listen {
                    uris.push(node.listen(uri).await?.to_string());
                }
                Ok(uris)
            }
            Self::Running(uri) => Ok(vec![uri.to_string()]),
        }
    }

    /// The forwarder, if it is in this process.
    pub fn node(&self) -> Option<&Node> {
        if let Self::Own(node, _) = self { Some(node) } else { None }
    }

    /// Stops a forwarder of our own, and waits until its faces are closed.
    pub async fn shutdown(self) {
        if let Self::Own(node, _) = self {
            node.shutdown().await;
        }
    }
}
