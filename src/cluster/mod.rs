//! Reading a cluster, which the controller and the plugin do in the same way.

pub mod client;
pub mod containers;
pub mod files;
mod kubelet_words;
pub mod landscape;
pub mod listing;
pub mod pod_specs;
mod tryouts;
pub mod unparsed;
pub mod views;

#[cfg(test)]
mod tests;
