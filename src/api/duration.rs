use std::time::Duration;

use kube::core::duration::ParseError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Far above any real interval, and low enough that adding it to a time cannot overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const UNITS: [char; 3] = ['h', 'm', 's'];

/// A duration such as 30s, 5m or 1h30m.
// It stays text until it is used, so that a bad one fails with the name of its field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Interval(#[schemars(regex(pattern = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"))] pub String);

impl Interval {
    /// Reads the duration, which may be zero. The error names `field`.
    pub fn parse(&self, field: &str) -> Result<Duration, String> {
        let parsed = fits_schema(&self.0).then(|| self.0.parse::<kube::core::Duration>());
        let problem = match parsed {
            Some(Ok(duration)) if duration <= LONGEST => return Ok(duration.into()),
            Some(Ok(_) | Err(ParseError::Overflow)) => "is longer than 100 years",
            _ => "is not a duration such as 30s, 5m or 1h30m",
        };
        Err(format!("{field}: {:?} {problem}", self.0))
    }

    /// Like [`Interval::parse`], for the time between runs. Zero means that there are none.
    pub fn period(&self, field: &str) -> Result<Duration, String> {
        self.parse(field).map(|period| if period.is_zero() { LONGEST } else { period })
    }

    /// Like [`Interval::parse`], where zero makes no sense.
    pub fn positive(&self, field: &str) -> Result<Duration, String> {
        match self.parse(field)? {
            Duration::ZERO => Err(format!("{field}: {:?} must be longer than zero", self.0)),
            duration => Ok(duration),
        }
    }
}

/// Writes a duration as Go does, to the millisecond: `250ms`, `1.5s`, `1h0m0s`.
impl From<Duration> for Interval {
    fn from(duration: Duration) -> Self {
        let millis = duration.as_millis();
        let (hours, minutes) = (millis / 3_600_000, millis / 60_000 % 60);
        let seconds = (millis % 60_000) as f64 / 1000.0;
        Self(match millis {
            1..1000 => format!("{millis}ms"),
            _ if hours > 0 => format!("{hours}h{minutes}m{seconds}s"),
            _ if minutes > 0 => format!("{minutes}m{seconds}s"),
            _ => format!("{seconds}s"),
        })
    }
}

/// kube also takes signs, units below `ms` and a bare `0`, which the schema's pattern does not.
fn fits_schema(text: &str) -> bool {
    text.ends_with(UNITS)
        && text.chars().all(|c| c.is_ascii_digit() || c == '.' || UNITS.contains(&c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_trip_as_go_writes_them() {
        for (text, millis) in
            [("250ms", 250), ("1.5s", 1500), ("5m0s", 300_000), ("1h30m0s", 5_400_000)]
        {
            let duration = Duration::from_millis(millis);
            assert_eq!(Interval(text.into()).parse("f"), Ok(duration));
            assert_eq!(Interval::from(duration).0, text);
        }
    }

    #[test]
    fn units_may_come_in_any_order_and_with_fractions() {
        for (text, millis) in [("30s1m", 90_000), (".5h", 1_800_000), ("1.s1s", 2000), ("0s", 0)] {
            assert_eq!(Interval(text.into()).parse("f"), Ok(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn a_bad_duration_is_refused_with_its_field() {
        let malformed =
            ["", "5", "0", "m", "1d", "-1s", "+1s", "1h0", "1us", "1.2.3s", "5m ", "1hm"];
        for (texts, problem) in [
            (&malformed[..], "is not a duration"),
            (&["0s"], "must be longer than zero"),
            (&["876001h", "99999999999999999999999h"], "is longer than 100 years"),
        ] {
            for text in texts {
                let error = Interval((*text).into()).positive("spec.interval").unwrap_err();
                assert!(
                    error.starts_with(&format!("spec.interval: {text:?} {problem}")),
                    "{error}"
                );
            }
        }
    }
}
