//! Random commits, crashes and changes by hand, which overlap, against the real API server.
//!
//! A seed fixes the steps, but not how far holdfast gets between them, so a failure may take
//! several runs to show again.
//!
//! | Variable | Is |
//! |---|---|
//! | `RANDOM_SEED` | The first seed. Alone, it is the only one. |
//! | `RANDOM_SEEDS` | How many seeds |
//! | `RANDOM_STEPS` | How many steps for each |

mod checks;
mod driver;
mod model;
mod steps;

use driver::Driver;

const SEEDS: u64 = 3;
const STEPS: u64 = 60;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

fn run(seed: u64, count: u64) {
    println!("seed {seed}");
    let (mut rng, mut driver) = (fastrand::Rng::with_seed(seed), Driver::start());
    for number in 1..=count {
        for (step, then) in steps::choose(&driver.model, &mut rng) {
            println!("{number:4} {step:?}, then {then:?}");
            driver.take(&step, then);
        }
    }
    println!("     at rest");
    driver.assert_no_request_at_rest();
}

#[test]
fn random_steps_lose_no_object_and_end_equal_to_git_with_no_request() {
    let first = variable("RANDOM_SEED");
    let seeds = variable("RANDOM_SEEDS").unwrap_or(if first.is_some() { 1 } else { SEEDS });
    let (first, count) = (first.unwrap_or(1), variable("RANDOM_STEPS").unwrap_or(STEPS));
    assert!(seeds > 0 && count > 0);
    let fails = |&seed: &u64| std::panic::catch_unwind(|| run(seed, count)).is_err();
    let failed: Vec<_> = (first..first + seeds).filter(fails).collect();
    assert!(failed.is_empty(), "failed with RANDOM_STEPS={count} and RANDOM_SEED of {failed:?}");
}
