//! The forwarder on a virtual clock, tried through its public interface.

mod cache_policy;
mod common;
mod localhop;
mod management;
mod pipelines;
mod reliable_faces;
mod verifying_cache;
mod versions;
