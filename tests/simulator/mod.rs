//! A deterministic model of the API server, the kubelets and their disks. What it drives is the real
//! thing: the controller's loop, the installer and the local fallback. `checks` judges them from the
//! model's own truth.

mod api_server;
mod catalogue;
mod checks;
mod control_plane;
mod disk;
mod exhaustive;
mod fallback;
mod faults;
mod groups;
mod histories;
mod machine;
mod operator;
mod stories;
mod tryouts;
mod world;
