//! The words that the tests are written in.

pub mod api;
mod authority;
mod caller;
mod certificate;
mod client;
mod component;
mod disk;
mod fleet;
pub mod host_certificates;
mod lab;
mod operator;
mod proxy;
mod set;
mod sharing;
mod stand_ins;
mod status;
mod tools;
mod wait;
mod witness;

pub use std::time::Duration;

pub use serde_json::{Value, json};

pub use api::{Watch, name_of, text};
pub use authority::{Authority, DAY, Key, described, end_of, now};
pub use caller::Caller;
pub use certificate::pair;
pub use client::{Client, is_ready};
pub use component::{Component, processes_of};
pub use disk::{log_of, on_node, write_by_rename};
pub use fleet::{Fleet, Kind};
pub use lab::{LAB_DIR, Lab, NODES, lab, lab_alone, nodes, verb};
pub use operator::{Audit, INSTALLED, LocalOperator, metric, peak_memory};
pub use proxy::{Fault, Proxy};
pub use set::{AWAITS_A_SIGNAL, CRASHES, CRASHES_LATER, NEVER_READY, Set};
pub use status::{Observed, condition_of};
pub use tools::{Ran, from_the_manual, sh, sh_with, start};
pub use wait::{eventually, pause, throughout, within};
pub use witness::{Witness, address, most_nodes_down, takes_connections};
