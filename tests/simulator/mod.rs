//! A deterministic model of the API server, the kubelets and their disks, around the real planner
//! and the real install logic. `checks` judges it from the model's own truth.

mod catalogue;
mod checks;
mod disk;
mod exhaustive;
mod fallback;
mod faults;
mod groups;
mod histories;
mod machine;
mod operator;
mod stories;
mod world;
