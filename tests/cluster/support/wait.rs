use std::thread::sleep;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can be generous to a loaded machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// Asks until `probe` succeeds. Its error says what it saw, and is printed if time runs out.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match probe() {
            Ok(found) => return found,
            Err(seen) if started.elapsed() > patience() => {
                panic!("gave up waiting for {what}. Last seen:\n{seen}")
            }
            Err(_) => sleep(Duration::from_millis(20) + started.elapsed() / 10),
        }
    }
}

/// `TEST_PATIENCE=10` makes a failing test fail after ten seconds.
fn patience() -> Duration {
    std::env::var("TEST_PATIENCE")
        .map_or(PATIENCE, |text| Duration::from_secs(text.parse().unwrap()))
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
