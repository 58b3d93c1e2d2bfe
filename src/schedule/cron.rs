//! Five-field cron, as crontab(5) has it.
//!
//! croner reads the line and matches the fields. The instants are worked out here, because croner
//! drops a start such as `*/30 2 * * *` when the clocks skip it, and a window would go with it.

use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, CronParserBuilder};

const SHORTHANDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];
/// The name, first value and last value of each field.
const UNITS: [(&str, u32, u32); 5] = [
    ("minute", 0, 59),
    ("hour", 0, 23),
    ("day of the month", 1, 31),
    ("month", 1, 12),
    ("day of the week", 0, 7),
];
const WEEKDAY: usize = 4;
/// A zone that crosses the date line skips a whole day.
const LONGEST_GAP_MINUTES: i64 = 25 * 60;

#[derive(Clone, Debug)]
pub struct Cron {
    /// The line, with midnight for its time.
    dates: croner::Cron,
    times: Vec<NaiveTime>,
    /// The minute or the hour begins with `*`.
    repeats: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidCron {
    #[error("it has {0} fields, and cron has five: minute, hour, day, month, day of the week")]
    FieldCount(usize),
    #[error(
        "{term:?} is not a valid {unit}: write a value or a rising range from {first} to {last}, or *"
    )]
    Term { term: String, unit: &'static str, first: u32, last: u32 },
    #[error("no month that it names has such a day")]
    Never,
}

impl FromStr for Cron {
    type Err = InvalidCron;

    fn from_str(text: &str) -> Result<Self, InvalidCron> {
        let shorthand = SHORTHANDS.iter().find(|(name, _)| *name == text.trim());
        let fields: Vec<_> = shorthand.map_or(text, |found| found.1).split_whitespace().collect();
        let [minutes, hours, days, _, weekdays] = fields[..] else {
            return Err(InvalidCron::FieldCount(fields.len()));
        };
        let field = |index| field(index, fields[index]);
        let (minute, hour, day, month, weekday) =
            (field(0)?, field(1)?, field(2)?, field(3)?, field(4)?);
        let is_wild = |field: &str| field.starts_with(['*', '?']);
        // Where both fields of days are restricted, either may match.
        let parser = parser().dom_and_dow(is_wild(days) || is_wild(weekdays)).build();
        let parse = |line: String| parser.parse(&line).map_err(|_| InvalidCron::Never);
        let clock = parse(format!("{minute} {hour} * * *"))?.pattern;
        let times = clock.hours.values().into_iter().flat_map(|hour| {
            let at = move |minute: u16| NaiveTime::from_hms_opt(hour.into(), minute.into(), 0);
            clock.minutes.values().into_iter().filter_map(at)
        });
        let cron = Self {
            dates: parse(format!("0 0 {day} {month} {weekday}"))?,
            times: times.collect(),
            repeats: is_wild(minutes) || is_wild(hours),
        };
        // In 28 years every date falls on every day of the week.
        let mut dates = NaiveDate::default().iter_days().take(28 * 366);
        if dates.any(|date| cron.is_on(date)) { Ok(cron) } else { Err(InvalidCron::Never) }
    }
}

fn parser() -> CronParserBuilder {
    CronParser::builder().sloppy_ranges(true)
}

/// A field as croner spells it. Each term is tried alone, since croner's errors name none.
fn field(index: usize, text: &str) -> Result<String, InvalidCron> {
    let terms = text.split(',').map(|term| {
        let mut spelled = term.replace('?', "*");
        if index == WEEKDAY {
            spelled = ending_on_sunday(&spelled).unwrap_or(spelled);
        }
        let mut line = ["*"; 5];
        line[index] = &spelled;
        if is_standard(&spelled) && parser().build().parse(&line.join(" ")).is_ok() {
            return Ok(spelled);
        }
        let (unit, first, last) = UNITS[index];
        Err(InvalidCron::Term { term: term.into(), unit, first, last })
    });
    Ok(terms.collect::<Result<Vec<_>, _>>()?.join(","))
}

/// Numbers the Sunday that ends a range: croner refuses `5-0`, and takes `0-SUN` for every day.
fn ending_on_sunday(term: &str) -> Option<String> {
    let is_sunday = |day: &str| day.eq_ignore_ascii_case("SUN") || day.parse() == Ok(0);
    let (from, rest) = term.split_once('-')?;
    let (to, step) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    is_sunday(to).then(|| format!("{from}-{}{step}", if is_sunday(from) { 0 } else { 7 }))
}

/// Whether it is free of croner's extensions, such as `L`, `15W` and `5#2`.
fn is_standard(term: &str) -> bool {
    term.split(['-', '/']).all(|part| {
        let is_name = part.len() == 3 && part.bytes().all(|byte| byte.is_ascii_alphabetic());
        part == "*"
            || is_name
            || (!part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

impl Cron {
    /// The instants at which it fires on a date of `zone`, in order.
    ///
    /// A time that the clocks skip fires when they have jumped. One that they repeat fires the
    /// first time, and again only if the minute or the hour is `*`.
    pub fn firings(&self, date: NaiveDate, zone: Tz) -> Vec<DateTime<Utc>> {
        if !self.is_on(date) {
            return Vec::new();
        }
        let times = self.times.iter().map(|time| date.and_time(*time));
        let offset = |days| {
            zone.offset_from_utc_datetime(&(date.and_time(NaiveTime::MIN) + TimeDelta::days(days)))
                .fix()
        };
        let usual = offset(-1);
        if usual == offset(2) {
            return times.map(|time| (time - usual).and_utc()).collect();
        }
        let mut firings: Vec<_> = times.flat_map(|time| self.instants(time, zone)).collect();
        firings.sort();
        firings
    }

    fn instants(&self, time: NaiveDateTime, zone: Tz) -> impl Iterator<Item = DateTime<Utc>> {
        let later = |minutes| zone.from_local_datetime(&(time + TimeDelta::minutes(minutes)));
        let first = (0..LONGEST_GAP_MINUTES).find_map(|minutes| later(minutes).earliest());
        let second = later(0).latest().filter(|second| self.repeats && Some(*second) != first);
        first.into_iter().chain(second).map(|instant| instant.to_utc())
    }

    fn is_on(&self, date: NaiveDate) -> bool {
        self.dates.is_time_matching(&date.and_time(NaiveTime::MIN).and_utc()).unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_are_read_as_crontab_has_them() {
        // March 2026 begins on a Sunday.
        let sundays = vec![1, 8, 15];
        for (days, expected) in [
            ("* * 0", sundays.clone()),
            ("* * 7", sundays.clone()),
            ("* * SUN", sundays.clone()),
            ("* * 0-SUN", sundays.clone()),
            ("? mar sun", sundays),
            ("* * 1-5", vec![2, 3, 4, 5, 6, 9, 10, 11, 12, 13]),
            ("* * FRI-SUN", vec![1, 6, 7, 8, 13, 14, 15]),
            ("* * 5-0", vec![1, 6, 7, 8, 13, 14, 15]),
            ("* * 5-7", vec![1, 6, 7, 8, 13, 14, 15]),
            ("4,5 * MON", vec![2, 4, 5, 9]),
            ("*/2 * MON", vec![9]),
            ("3/5 * *", vec![3, 8, 13]),
            ("* 1-2,APR-DEC *", vec![]),
        ] {
            let cron: Cron = format!("0 0 {days}").parse().unwrap();
            let is_on = |day: &u32| cron.is_on(NaiveDate::from_ymd_opt(2026, 3, *day).unwrap());
            assert_eq!((1..=15).filter(is_on).collect::<Vec<_>>(), expected, "{days}");
        }
    }

    #[test]
    fn a_start_with_a_wildcard_is_not_lost_when_the_clocks_skip_it() {
        let cron: Cron = "*/30 2 * * *".parse().unwrap();
        let firings = cron.firings("2026-03-29".parse().unwrap(), Tz::Europe__Berlin);
        assert_eq!(firings.first(), Some(&"2026-03-29T01:00:00Z".parse().unwrap()));
    }

    #[test]
    fn a_bad_line_is_refused_with_its_cause() {
        for (line, cause) in [
            ("", "it has 0 fields"),
            ("0 0 9 * * 1-5", "it has 6 fields"),
            ("60 * * * *", "\"60\" is not a valid minute"),
            ("*/0 * * * *", "\"*/0\" is not a valid minute"),
            ("1,,2 * * * *", "\"\" is not a valid minute"),
            ("0 22-6 * * *", "\"22-6\" is not a valid hour"),
            ("0 0 0 * *", "\"0\" is not a valid day of the month"),
            ("0 0 * 99999999999 *", "\"99999999999\" is not a valid month"),
            ("0 0 * * 8", "\"8\" is not a valid day of the week"),
            ("0 0 L * *", "\"L\" is not a valid day of the month"),
            ("0 0 30 2 *", "no month that it names has such a day"),
        ] {
            let error = line.parse::<Cron>().unwrap_err().to_string();
            assert!(error.starts_with(cause), "{line}: {error}");
        }
    }
}
