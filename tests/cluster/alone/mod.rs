//! Tests that disturb nodes, the API or the operator, and so run one at a time.
//! Those that wait long are ignored unless `tests/run --all` asks for them.

mod api_faults;
mod drains;
mod fallback;
mod nodes;
mod operator;
