//! Tests of the deployed operator, from outside, on the lab's real kubelets. `tests/run` runs them.
//!
//! What was down, and what restarted, is judged by asking the pods, never by the operator's status.

mod alone;
mod bench;
mod fleet;
mod kubeadm;
mod packaging;
mod release;
mod shared;
mod soak;
mod support;
