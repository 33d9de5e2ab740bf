//! Tests that disturb nodes, the API or the operator, and so run one at a time.
//! `tests/run --all` runs them in QEMU, for the reason that docs/lab.md gives.

mod api_faults;
mod drains;
mod fallback;
mod nodes;
mod operator;
mod outages;
mod power;
