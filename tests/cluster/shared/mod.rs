//! Tests that disturb only their own sets, and so run side by side.

mod bad_changes;
mod certificates;
mod checks;
mod cleaning_up;
mod created_again;
mod ecosystem;
mod files;
mod groups;
mod import;
mod installers;
mod leaks;
mod live_volumes;
mod mounts;
mod other_tools;
mod plugin;
mod plugin_files;
mod probation;
mod refused_writes;
pub mod rehearsals;
mod reporting;
mod skew;
mod starting;
mod steering;
mod surges;
mod way_back;
mod windows;
