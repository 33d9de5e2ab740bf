//! Tests that disturb only their own sets, and so run side by side.

mod bad_changes;
mod cleaning_up;
mod ecosystem;
mod files;
mod groups;
mod installers;
mod live_volumes;
mod other_tools;
mod plugin;
mod plugin_files;
mod reporting;
mod steering;
