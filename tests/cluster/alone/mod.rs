//! Tests that disturb nodes, the API or the operator, and so run one at a time.

mod api_faults;
mod drains;
mod fallback;
mod nodes;
mod operator;
mod outages;
mod power;
mod pull_rights;
mod quota;
mod surges;
