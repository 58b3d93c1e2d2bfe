//! Windows: spans of time that begin on a schedule.

use std::iter::Peekable;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;

use super::Cron;

// Together these bound the work of a search.
pub const MOST_WINDOWS: usize = 32;
pub const LONGEST_WINDOW: Duration = Duration::from_secs(366 * 24 * 3600);
const HORIZON: TimeDelta = TimeDelta::days(367);

#[derive(Clone, Debug)]
pub struct Window {
    pub access: Access,
    pub start: Cron,
    /// Time that really passes, whatever the clocks do meanwhile.
    pub duration: Duration,
    pub zone: Tz,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Allow,
    Deny,
}

/// Deny wins over Allow, and where there is an Allow, other times are closed.
pub fn is_open(windows: &[Window], now: DateTime<Utc>) -> bool {
    first_open(windows, now, now).is_some()
}

/// The first instant from `now` on that is open, if there is one within a year.
pub fn next_opening(windows: &[Window], now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    first_open(windows, now, now + HORIZON)
}

fn first_open(windows: &[Window], from: DateTime<Utc>, to: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let cursors = |access| -> Vec<_> {
        windows.iter().filter(|one| one.access == access).map(|one| one.cursor(from, to)).collect()
    };
    let (mut allows, mut denies, mut at) = (cursors(Access::Allow), cursors(Access::Deny), from);
    while at <= to {
        at = match denies.iter_mut().filter_map(|deny| deny.end_of_span_at(at)).max() {
            Some(end) => end,
            None if allows.is_empty() => return Some(at),
            None if allows.iter_mut().any(|allow| allow.end_of_span_at(at).is_some()) => {
                return Some(at);
            }
            None => allows.iter_mut().filter_map(|allow| allow.starts.peek().copied()).min()?,
        };
    }
    None
}

/// Walks through the spans of one window. It only goes forward.
struct Cursor<Starts: Iterator> {
    starts: Peekable<Starts>,
    duration: TimeDelta,
    end: Option<DateTime<Utc>>,
}

impl Window {
    fn cursor(
        &self,
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Cursor<impl Iterator<Item = DateTime<Utc>>> {
        let duration = TimeDelta::from_std(self.duration.min(LONGEST_WINDOW)).unwrap_or_default();
        // A day more at each end covers the offset of any zone.
        let (first, last) = (from - duration - TimeDelta::days(1), to + TimeDelta::days(1));
        let dates =
            first.date_naive().iter_days().take_while(move |date| *date <= last.date_naive());
        let starts = dates.flat_map(|date| self.start.firings(date, self.zone)).peekable();
        Cursor { starts, duration, end: None }
    }
}

impl<Starts: Iterator<Item = DateTime<Utc>>> Cursor<Starts> {
    /// When the span that covers `at` ends, if one does.
    fn end_of_span_at(&mut self, at: DateTime<Utc>) -> Option<DateTime<Utc>> {
        while let Some(start) = self.starts.next_if(|start| *start <= at) {
            self.end = Some(start + self.duration);
        }
        self.end.filter(|end| at < *end)
    }
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, Timelike};
    use chrono_tz::Europe::Berlin;

    use super::Access::{Allow, Deny};
    use super::*;

    fn window(access: Access, line: &str, minutes: u64, zone: Tz) -> Window {
        Window {
            access,
            start: line.parse().unwrap(),
            duration: Duration::from_mins(minutes),
            zone,
        }
    }

    /// Times are in UTC, in 2026.
    fn time(text: &str) -> DateTime<Utc> {
        format!("2026-{text}:00Z").parse().unwrap()
    }

    #[track_caller]
    fn assert_opens(windows: &[Window], cases: &[(&str, &str)]) {
        for (now, opening) in cases {
            assert_eq!(next_opening(windows, time(now)), Some(time(opening)), "at {now}");
            assert_eq!(is_open(windows, time(now)), now == opening, "at {now}");
        }
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        assert_opens(&[], &[("01-09 03:00", "01-09 03:00")]);
        assert_opens(
            &[window(Allow, "0 9 * * 1-5", 8 * 60, Berlin)],
            &[
                ("01-09 07:59", "01-09 08:00"),
                ("01-09 08:00", "01-09 08:00"),
                ("01-09 15:59", "01-09 15:59"),
                ("01-09 16:00", "01-12 08:00"),
            ],
        );
    }

    #[test]
    fn deny_wins_over_allow() {
        let freeze = window(Deny, "* * * 12 *", 1, Tz::UTC);
        assert_opens(std::slice::from_ref(&freeze), &[("11-30 23:59", "11-30 23:59")]);
        let windows = [
            window(Allow, "0 9 * * *", 480, Tz::UTC),
            window(Deny, "0 8 * * *", 120, Tz::UTC),
            freeze,
        ];
        assert_opens(&windows, &[("06-01 07:00", "06-01 10:00"), ("06-01 09:30", "06-01 10:00")]);
        assert_eq!(
            next_opening(&windows, time("12-01 12:00")),
            "2027-01-01T10:00:00Z".parse().ok()
        );
    }

    #[test]
    fn a_window_keeps_its_local_time_when_the_clocks_change() {
        assert_opens(
            &[window(Allow, "0 9 * * *", 60, Berlin)],
            &[
                ("03-28 00:00", "03-28 08:00"),
                ("03-28 12:00", "03-29 07:00"),
                ("10-24 00:00", "10-24 07:00"),
                ("10-24 12:00", "10-25 08:00"),
            ],
        );
    }

    #[test]
    fn a_start_that_the_clocks_skip_comes_when_they_have_jumped() {
        assert_opens(
            &[window(Allow, "30 2 * * *", 20, Berlin)],
            &[("03-29 00:00", "03-29 01:00"), ("03-29 01:20", "03-30 00:30")],
        );
    }

    #[test]
    fn a_start_that_the_clocks_repeat_comes_once_unless_it_is_hourly() {
        assert_opens(
            &[window(Allow, "30 2 * * *", 20, Berlin)],
            &[("10-25 00:00", "10-25 00:30"), ("10-25 00:50", "10-26 01:30")],
        );
        assert_opens(&[window(Allow, "30 * * * *", 20, Berlin)], &[("10-25 00:50", "10-25 01:30")]);
        assert_opens(&[window(Deny, "* 2 * * *", 1, Berlin)], &[("10-25 00:00", "10-25 02:00")]);
    }

    #[test]
    fn a_duration_is_time_that_really_passes() {
        assert_opens(
            &[window(Deny, "0 0 * * SUN", 4 * 60, Berlin)],
            &[("03-29 00:00", "03-29 03:00"), ("10-25 00:00", "10-25 02:00")],
        );
    }

    #[test]
    fn windows_that_never_open_have_no_opening() {
        let now = time("06-01 12:00");
        assert_eq!(next_opening(&[window(Deny, "@hourly", 60, Berlin)], now), None);
        assert_eq!(next_opening(&[window(Allow, "0 0 29 2 *", 60, Tz::UTC)], now), None);
    }

    #[test]
    fn the_opening_is_the_first_minute_that_a_plain_scan_finds_open() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..100 {
            let zone =
                random.choice([Tz::UTC, Tz::Asia__Kathmandu, Tz::Pacific__Kiritimati]).unwrap();
            let draw = |access| {
                (access, random.u32(0..60), random.u32(0..24), random.u32(0..7), random.i64(1..240))
            };
            let drawn = [Allow, Allow, Deny].map(draw);
            let windows = drawn.map(|(access, minute, hour, day, length)| {
                window(access, &format!("{minute} {hour} * * 0-{day}"), length.unsigned_abs(), zone)
            });
            let now = time("05-01 00:00") + TimeDelta::minutes(random.i64(0..10_080));
            let mut ends = [None; 3];
            let mut minutes = (-240..20_160).map(|minutes| now + TimeDelta::minutes(minutes));
            let scanned = minutes.find(|at| {
                let local = at.with_timezone(&zone);
                for (end, (_, minute, hour, day, length)) in ends.iter_mut().zip(drawn) {
                    let is_day = local.weekday().num_days_from_sunday() <= day;
                    if is_day && (local.hour(), local.minute()) == (hour, minute) {
                        *end = Some(*at + TimeDelta::minutes(length));
                    }
                }
                let [first, second, denied] = ends.map(|end| end > Some(*at));
                *at >= now && (first || second) && !denied
            });
            assert_eq!(next_opening(&windows, now), scanned, "{drawn:?} at {now}");
        }
    }
}
