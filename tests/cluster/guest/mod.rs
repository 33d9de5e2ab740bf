//! Power cuts and API outages. Their lab runs in QEMU, for the reason that docs/lab.md gives.

mod outages;
mod power;
