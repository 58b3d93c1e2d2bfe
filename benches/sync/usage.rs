//! What processes use, from `/proc`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// The unit of `/proc/PID/stat`.
const TICKS_PER_SECOND: f64 = 100.0;
const SAMPLE_EVERY: Duration = Duration::from_millis(250);

/// It is empty for a process that has ended.
fn read(process: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

/// With that of the children that have ended.
pub fn cpu_seconds(process: u32) -> f64 {
    let stat = read(process, "stat");
    let ticks = stat.split(' ').skip(13).take(4).map(|ticks| ticks.parse::<f64>().unwrap());
    ticks.sum::<f64>() / TICKS_PER_SECOND
}

/// A line of a file such as `status`, in MiB.
pub fn memory(process: u32, file: &str, field: &str) -> Option<f64> {
    let text = read(process, file);
    let kib = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(kib.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// The most MiB that the processes and their children hold together during `work`. A page that
/// several of them share counts once.
pub fn peak_memory(processes: &[u32], work: impl FnOnce() + Send) -> f64 {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0.0_f64;
            while !is_done.load(Ordering::Relaxed) {
                let all = processes.iter().flat_map(|it| children(*it).into_iter().chain([*it]));
                peak = peak.max(all.filter_map(|it| memory(it, "smaps_rollup", "Pss")).sum());
                std::thread::sleep(SAMPLE_EVERY);
            }
            peak
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        sampler.join().unwrap()
    })
}

fn children(parent: u32) -> Vec<u32> {
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parent_of = |it| read(it, "stat").rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok();
    // One that has yet to run its own program is only a view of its parent's memory.
    let has_own_program = |it: &u32| read(*it, "cmdline") != read(parent, "cmdline");
    all.filter(|it| parent_of(*it) == Some(parent)).filter(has_own_program).collect()
}
