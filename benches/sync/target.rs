//! Figures beside their targets. A miss makes the whole run fail, once it has ended.

use std::sync::atomic::{AtomicUsize, Ordering};

static MISSES: AtomicUsize = AtomicUsize::new(0);

pub fn at_least(figure: f64, target: f64) -> String {
    judged(figure, figure >= target, target)
}

pub fn at_most(figure: f64, target: f64) -> String {
    judged(figure, figure <= target, target)
}

pub fn misses() -> usize {
    MISSES.load(Ordering::Relaxed)
}

fn judged(figure: f64, is_met: bool, target: f64) -> String {
    MISSES.fetch_add(usize::from(!is_met), Ordering::Relaxed);
    format!("{figure:.2} ({} {target})", if is_met { "target" } else { "MISSES" })
}
