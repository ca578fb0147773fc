//! Seeing into a running server: the packet log, the capture file and the metrics.

pub(crate) mod capture;
pub(crate) mod metrics;
mod packet_log;

use ndnseal_net::Node;

use self::capture::Recorder;
use crate::failure::Result;

/// Has the packets of `node` logged and recorded. With neither asked for, it gets no tap.
pub(crate) async fn tap(node: &Node, mut recorder: Option<Recorder>) -> Result {
    let is_logged = tracing::enabled!(tracing::Level::TRACE);
    if !is_logged && recorder.is_none() {
        return Ok(());
    }
    let tapped = node.set_tap(move |face, direction, frame| {
        if is_logged {
            tracing::trace!("{}", packet_log::Line { face, direction, frame });
        }
        if let Some(recorder) = &mut recorder {
            recorder.record(face, direction, frame);
        }
    });
    Ok(tapped.await?)
}
