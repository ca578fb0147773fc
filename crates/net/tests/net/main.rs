//! Faces and nodes, tried through their public interface.

mod common;
mod faces;
mod management;
mod neighbours;
mod transports;
