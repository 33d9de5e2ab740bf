//! Waiting, always with a limit.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(25);

/// How many times slower than a real machine the lab's is: more than 1 under emulation.
pub static SLOWNESS: LazyLock<u32> =
    LazyLock::new(|| std::env::var("LAB_SLOWNESS").map_or(1, |factor| factor.parse().expect("LAB_SLOWNESS")));

pub fn slowed(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds) * *SLOWNESS
}

/// What a check gives: a plain yes, or the thing that it was looking for.
pub trait Finding {
    type Found;
    fn found(self) -> Option<Self::Found>;
}

impl Finding for bool {
    type Found = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Finding for Option<T> {
    type Found = T;
    fn found(self) -> Option<T> {
        self
    }
}

#[track_caller]
pub fn within<F: Finding>(seconds: u64, what: &str, mut check: impl FnMut() -> F) -> F::Found {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(found) = check().found() {
            return found;
        }
        assert!(start.elapsed() < slowed(seconds as f64), "not within {seconds} s: {what}");
        // A costly check is repeated less often, to leave the cores to the cluster.
        std::thread::sleep((asked.elapsed() * 10).clamp(POLL * *SLOWNESS, POLL * 20));
    }
}

/// The limit suits a rollout on two busy cores.
#[track_caller]
pub fn eventually<F: Finding>(what: &str, check: impl FnMut() -> F) -> F::Found {
    within(90, what, check)
}

#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut check: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        assert!(check(), "no longer true after {:?}: {what}", start.elapsed());
        std::thread::sleep(POLL * 4);
    }
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}
