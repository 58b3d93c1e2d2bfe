//! Five-field cron, as crontab(5) has it.

use std::str::FromStr;

use chrono::{
    DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Utc,
};
use chrono_tz::Tz;

const SHORTHANDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];
const MINUTE: Unit = Unit { name: "minute", first: 0, last: 59, words: &[] };
const HOUR: Unit = Unit { name: "hour", first: 0, last: 23, words: &[] };
const DAY: Unit = Unit { name: "day of the month", first: 1, last: 31, words: &[] };
const MONTH: Unit = Unit {
    name: "month",
    first: 1,
    last: 12,
    words: &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"],
};
const WEEKDAY: Unit = Unit {
    name: "day of the week",
    first: 0,
    last: 7,
    words: &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"],
};
/// A zone that crosses the date line skips a whole day.
const LONGEST_GAP_MINUTES: i64 = 25 * 60;

#[derive(Clone, Debug)]
pub struct Cron {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

#[derive(Clone, Copy, Debug)]
struct Field {
    values: u64,
    /// It begins with `*`, which cron takes to mean that it is not restricted.
    is_wild: bool,
}

struct Unit {
    name: &'static str,
    first: u32,
    last: u32,
    /// The names of the values from `first` on.
    words: &'static [&'static str],
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidCron {
    #[error("it has {0} fields, and cron has five: minute, hour, day, month, day of the week")]
    FieldCount(usize),
    #[error("{term:?} is no {unit}: write a value or a rising range from {first} to {last}, or *")]
    Term { term: String, unit: &'static str, first: u32, last: u32 },
    #[error("no month that it names has such a day")]
    Never,
}

impl FromStr for Cron {
    type Err = InvalidCron;

    fn from_str(text: &str) -> Result<Self, InvalidCron> {
        let shorthand = SHORTHANDS.iter().find(|(name, _)| *name == text.trim());
        let fields: Vec<_> = shorthand.map_or(text, |found| found.1).split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(InvalidCron::FieldCount(fields.len()));
        };
        let cron = Self {
            minutes: MINUTE.field(minutes)?,
            hours: HOUR.field(hours)?,
            days: DAY.field(days)?,
            months: MONTH.field(months)?,
            weekdays: WEEKDAY.field(weekdays)?,
        };
        // In 28 years every date falls on every day of the week.
        let mut dates = NaiveDate::default().iter_days().take(28 * 366);
        if dates.any(|date| cron.is_on(date)) { Ok(cron) } else { Err(InvalidCron::Never) }
    }
}

impl Unit {
    fn field(&self, text: &str) -> Result<Field, InvalidCron> {
        let mut values = 0;
        for term in text.split(',') {
            let &Self { name: unit, first, last, .. } = self;
            let invalid = || InvalidCron::Term { term: term.into(), unit, first, last };
            values |= self.term(term).ok_or_else(invalid)?;
        }
        Ok(Field { values, is_wild: text.starts_with(['*', '?']) })
    }

    fn term(&self, term: &str) -> Option<u64> {
        let (range, step) = match term.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
            None => (term, None),
        };
        let (from, to) = match range.split_once('-') {
            _ if matches!(range, "*" | "?") => (self.first, self.last),
            Some((from, to)) => match (self.value(from)?, self.value(to)?) {
                // FRI-SUN
                (from @ 1.., 0) if self.name == WEEKDAY.name => (from, self.last),
                range => range,
            },
            None if step.is_some() => (self.value(range)?, self.last),
            None => (self.value(range)?, self.value(range)?),
        };
        (from <= to).then(|| (from..=to).step_by(step.unwrap_or(1)).map(|value| 1 << value).sum())
    }

    fn value(&self, text: &str) -> Option<u32> {
        let named =
            (self.first..).zip(self.words).find(|(_, word)| word.eq_ignore_ascii_case(text));
        let value = named.map(|found| found.0).or_else(|| text.parse().ok());
        value.filter(|value| (self.first..=self.last).contains(value))
    }
}

impl Field {
    fn has(self, value: u32) -> bool {
        self.values >> value & 1 == 1
    }

    fn values(self) -> impl Iterator<Item = u32> {
        (0..u64::BITS).filter(move |value| self.has(*value))
    }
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
        let times = self.hours.values().flat_map(|hour| {
            self.minutes.values().filter_map(move |minute| date.and_hms_opt(hour, minute, 0))
        });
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
        let repeats = self.minutes.is_wild || self.hours.is_wild;
        let second = later(0).latest().filter(|second| repeats && Some(*second) != first);
        first.into_iter().chain(second).map(|instant| instant.to_utc())
    }

    /// Where both fields of days are restricted, either may match.
    fn is_on(&self, date: NaiveDate) -> bool {
        let weekday = date.weekday().num_days_from_sunday();
        let by_week = self.weekdays.has(weekday) || (weekday == 0 && self.weekdays.has(7));
        let by_month = self.days.has(date.day());
        let needs_both = self.days.is_wild || self.weekdays.is_wild;
        self.months.has(date.month())
            && if needs_both { by_week && by_month } else { by_week || by_month }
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
            ("? mar sun", sundays),
            ("* * 1-5", vec![2, 3, 4, 5, 6, 9, 10, 11, 12, 13]),
            ("* * FRI-SUN", vec![1, 6, 7, 8, 13, 14, 15]),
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
    fn a_bad_line_is_refused_with_its_cause() {
        for (line, cause) in [
            ("", "it has 0 fields"),
            ("0 0 9 * * 1-5", "it has 6 fields"),
            ("60 * * * *", "\"60\" is no minute"),
            ("*/0 * * * *", "\"*/0\" is no minute"),
            ("1,,2 * * * *", "\"\" is no minute"),
            ("0 22-6 * * *", "\"22-6\" is no hour"),
            ("0 0 0 * *", "\"0\" is no day of the month"),
            ("0 0 * 99999999999 *", "\"99999999999\" is no month"),
            ("0 0 * * 8", "\"8\" is no day of the week"),
            ("0 0 30 2 *", "no month that it names has such a day"),
        ] {
            let error = line.parse::<Cron>().unwrap_err().to_string();
            assert!(error.starts_with(cause), "{line}: {error}");
        }
    }
}
