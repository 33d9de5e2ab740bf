//! The code of the static-pod-operator and kubectl-staticpod programs. It is no interface for other
//! crates: they use the StaticPodSet resource.

mod api;
mod cli;
mod cluster;
mod command;
mod conditions;
mod controller;
mod node;
mod programs;
mod revision;
mod rollout;
mod tryout;
mod x509;

// These drive private code, so they are built into the unit tests.
#[cfg(test)]
#[path = "../tests/simulator/mod.rs"]
mod simulator;
#[cfg(test)]
#[path = "../tests/stored/mod.rs"]
mod stored;

#[doc(hidden)]
pub use cli::plugin_main;
#[doc(hidden)]
pub use command::operator_main;
