//! The forwarder on a virtual clock, tried through its public interface.

mod cache_policy;
mod common;
mod failover;
mod localhop;
mod management;
mod pipelines;
mod reliable_faces;
mod routing;
mod verifying_cache;
mod versions;
