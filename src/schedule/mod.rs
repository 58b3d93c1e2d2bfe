//! When a new revision may be applied, and when a resync is due. The caller brings the time.

mod cron;
mod resync;
mod window;

pub use cron::Cron;
pub use resync::ResyncSchedule;
pub use window::{Access, LONGEST_WINDOW, MOST_WINDOWS, Window, is_open, next_opening};
