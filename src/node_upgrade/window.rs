//! The hours in which a Plan may start nodes.

use chrono::{DateTime, Datelike, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;

/// The spellings of each day, from Sunday on.
pub const DAY_NAMES: [[&str; 4]; 7] = [
    ["0", "su", "sun", "sunday"],
    ["1", "mo", "mon", "monday"],
    ["2", "tu", "tue", "tuesday"],
    ["3", "we", "wed", "wednesday"],
    ["4", "th", "thu", "thursday"],
    ["5", "fr", "fri", "friday"],
    ["6", "sa", "sat", "saturday"],
];

#[derive(Clone, Debug)]
pub struct Window {
    /// Counted from Sunday.
    days: Vec<usize>,
    start: NaiveTime,
    end: NaiveTime,
    zone: Tz,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("days: name at least one day")]
    NoDays,
    #[error("days: {0:?} is not a day such as mon")]
    Day(String),
    #[error("{0}: {1:?} is not a time such as 22:00 or 10pm")]
    Time(&'static str, String),
    #[error("endTime: it equals startTime, so the window never opens")]
    Empty,
    #[error("timeZone: {0:?} is not a zone such as Europe/Berlin")]
    Zone(String),
}

impl Window {
    pub fn parse(days: &[String], start: &str, end: &str, zone: &str) -> Result<Self, Error> {
        let day = |name: &String| {
            let found = DAY_NAMES.iter().position(|names| names.contains(&name.as_str()));
            found.ok_or_else(|| Error::Day(name.clone()))
        };
        let time = |field, text: &str| time_of_day(text).ok_or(Error::Time(field, text.into()));
        let window = Self {
            days: days.iter().map(day).collect::<Result<_, _>>()?,
            start: time("startTime", start)?,
            end: time("endTime", end)?,
            zone: match zone {
                "" | "Local" => Tz::UTC,
                name => name.parse().map_err(|_| Error::Zone(name.into()))?,
            },
        };
        match &window {
            Self { days, .. } if days.is_empty() => Err(Error::NoDays),
            Self { start, end, .. } if start == end => Err(Error::Empty),
            _ => Ok(window),
        }
    }

    /// The hours after midnight count as their own day, not as the day before.
    pub fn contains(&self, instant: DateTime<Utc>) -> bool {
        let local = instant.with_timezone(&self.zone);
        let (begun, unfinished) = (self.start <= local.time(), local.time() < self.end);
        let within = if self.start < self.end { begun && unfinished } else { begun || unfinished };
        within && self.days.contains(&(local.weekday().num_days_from_sunday() as usize))
    }

    /// The first instant after `now` at which a closed window is open.
    pub fn opens_after(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let dates = now.with_timezone(&self.zone).date_naive().iter_days().take(16);
        let starts =
            dates.flat_map(|date| [NaiveTime::MIN, self.start].map(|at| date.and_time(at)));
        // A start that a change of clocks skips is tried again for each minute of that hour.
        let mut instants = starts.filter_map(|start| {
            let later = (0..=60).map(|minutes| start + TimeDelta::minutes(minutes));
            later.filter_map(|local| local.and_local_timezone(self.zone).earliest()).next()
        });
        Some(instants.find(|start| *start > now && self.contains(start.to_utc()))?.to_utc())
    }
}

/// Reads `22`, `22:30`, `22:30:15`, `10pm` and `10:30pm`.
fn time_of_day(text: &str) -> Option<NaiveTime> {
    let text = text.to_ascii_lowercase();
    let half = [("am", 0), ("pm", 12)]
        .into_iter()
        .find_map(|(suffix, offset)| Some((text.strip_suffix(suffix)?, offset)));
    let clock = half.map_or(text.as_str(), |(clock, _)| clock);
    let numbers: Vec<u32> =
        clock.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let part = |index: usize| numbers.get(index).copied().unwrap_or_default();
    let hour = match half {
        Some((_, offset)) => (part(0) <= 12).then(|| part(0) % 12 + offset)?,
        None => part(0),
    };
    NaiveTime::from_hms_opt(hour, part(1), part(2)).filter(|_| numbers.len() <= 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(days: &str, start: &str, end: &str, zone: &str) -> Result<Window, Error> {
        let days: Vec<_> = days.split_whitespace().map(String::from).collect();
        Window::parse(&days, start, end, zone)
    }

    fn at(time: &str) -> DateTime<Utc> {
        format!("2026-03-{time}:00Z").parse().unwrap()
    }

    #[test]
    fn a_window_is_open_or_knows_when_it_opens() {
        // The 2nd is a Monday, and on the 29th Berlin skips from 02:00 to 03:00.
        for (days, start, end, zone, now, opens) in [
            ("mon", "9", "17:00", "", "02T09:00", None),
            ("mon", "9", "17:00", "", "02T17:00", Some("09T09:00")),
            ("1 tuesday", "10pm", "2:30am", "", "03T02:29", None),
            ("mon", "22:00", "02:00", "", "03T01:00", Some("09T00:00")),
            ("mon", "22:00", "02:00", "", "02T12:00", Some("02T22:00")),
            ("mo", "12am", "12pm", "Asia/Tokyo", "01T14:59", Some("01T15:00")),
            ("sun", "02:30", "04:00", "Europe/Berlin", "28T12:00", Some("29T01:00")),
        ] {
            let window = window(days, start, end, zone).unwrap();
            let found = (!window.contains(at(now))).then(|| window.opens_after(at(now)).unwrap());
            assert_eq!(found, opens.map(at), "{days} {start} {now}");
        }
    }

    #[test]
    fn a_bad_window_is_refused_with_its_field() {
        for (days, start, end, zone, field) in [
            ("", "9", "10", "", "days"),
            ("someday", "9", "10", "", "days"),
            ("mon", "", "10", "", "startTime"),
            ("mon", "13pm", "10", "", "startTime"),
            ("mon", "9", "24:00", "", "endTime"),
            ("mon", "9", "9am", "", "endTime"),
            ("mon", "9", "10", "Mars/Olympus", "timeZone"),
        ] {
            let error = window(days, start, end, zone).unwrap_err().to_string();
            assert!(error.starts_with(field), "{error}");
        }
    }
}
