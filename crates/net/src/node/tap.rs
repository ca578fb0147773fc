//! Watching the packets that pass through a node.

use ndnseal_packet::Frame;

use crate::{Error, FaceId, Node};

/// Which way a frame crosses a face, as the forwarder sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// It has arrived, and is about to be forwarded.
    In,
    /// The packet is entering the face's send queue.
    Out,
}

pub(super) type Tap = Box<dyn FnMut(FaceId, Direction, &Frame) + Send>;

impl Node {
    /// Shows `tap` every frame from now on, in place of any earlier tap.
    ///
    /// It runs on the forwarder's task, so nothing is forwarded while it blocks.
    ///
    /// ```
    /// use ndnseal_net::{Direction, Node};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let node = Node::spawn(Default::default());
    /// let (sender, seen) = std::sync::mpsc::channel();
    /// node.set_tap(move |_face, direction, _frame| _ = sender.send(direction)).await?;
    /// node.face().register(&"/example".parse()?).await?;
    /// assert!(seen.try_iter().take(2).eq([Direction::In, Direction::Out]));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn set_tap(
        &self,
        tap: impl FnMut(FaceId, Direction, &Frame) + Send + 'static,
    ) -> Result<(), Error> {
        self.ask(|driver| driver.queues.tap = Some(Box::new(tap))).await
    }
}
