//! The index of a repository, read as a stream. It keeps only what finds a chart.

use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, BufReader, Write};

use chrono::{DateTime, FixedOffset};
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::DuplicateKeyPolicy;

use crate::version::{Range, chart_version_of};

pub const MOST_MIB: u64 = 50;
const MOST_CHARTS: usize = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    api_version: Option<String>,
    entries: Option<Charts>,
}

struct Charts(HashMap<Box<str>, Versions>);

struct FirstUrl(Option<String>);

/// A line for each, with tabs between its fields. It is deflated, since the last index stays in
/// memory while the next is read.
struct Versions(Box<[u8]>);

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub version: String,
    /// It may be relative.
    pub url: String,
    /// Hex digits of SHA-256, or anything else.
    pub digest: String,
    created: Option<DateTime<FixedOffset>>,
}

impl Index {
    /// It may be YAML or JSON.
    pub fn parse(mut text: impl BufRead) -> Result<Self, String> {
        let start = text.fill_buf().map_err(|error| error.to_string())?;
        let index: Self = match start.trim_ascii_start().starts_with(b"{") {
            true => {
                serde_json::from_reader(text).map_err(|error| problem(Some(error.line() as u64)))?
            }
            false => {
                let most = (MOST_MIB << 20) as usize;
                let options = serde_saphyr::options! {
                    budget: serde_saphyr::budget! {
                        max_events: most, max_nodes: most, max_aliases: most, enforce_alias_anchor_ratio: false,
                    },
                    duplicate_keys: DuplicateKeyPolicy::FirstWins,
                    emit_comments: false,
                    with_snippet: false,
                };
                serde_saphyr::from_reader_with_options(text, options)
                    .map_err(|error| problem(error.location().map(|it| it.line())))?
            }
        };
        match index.api_version {
            _ if index.entries.as_ref().is_some_and(|it| it.0.len() > MOST_CHARTS) => {
                Err(format!("it has more than {MOST_CHARTS} charts"))
            }
            Some(_) => Ok(index),
            None => Err("it has no apiVersion, so it is not an index of charts".into()),
        }
    }

    /// That very version, or else the highest in the range, and of those the newest.
    pub fn find(&self, chart: &str, wanted: &str) -> Result<Entry, String> {
        let versions = self.entries.as_ref().and_then(|all| all.0.get(chart));
        let versions = versions.ok_or_else(|| format!("there is no chart {chart:?}"))?;
        if let Some(exact) = versions.all().find(|entry| entry.version == wanted) {
            return Ok(exact);
        }
        let range = Range::parse(wanted)
            .ok_or_else(|| format!("{wanted:?} is neither a version nor a range"))?;
        let versions =
            versions.all().filter_map(|entry| Some((chart_version_of(&entry.version)?, entry)));
        let inside = versions.filter(|(version, _)| range.contains(version));
        let highest = inside.max_by(|(left, first), (right, second)| {
            left.cmp_precedence(right).then(first.created.cmp(&second.created))
        });
        highest
            .map(|(_, entry)| entry)
            .ok_or_else(|| format!("the chart {chart:?} has no version {wanted:?}"))
    }
}

/// The parser's own words could quote the text, which may be any page of a private server.
fn problem(line: Option<u64>) -> String {
    format!("line {}: it is not YAML or JSON in the form of an index of charts", line.unwrap_or(1))
}

impl Versions {
    fn all(&self) -> impl Iterator<Item = Entry> {
        BufReader::new(DeflateDecoder::new(&*self.0)).lines().map_while(Result::ok).filter_map(
            |line| {
                let mut fields = line.split('\t').map(String::from);
                let (version, url, digest) = (fields.next()?, fields.next()?, fields.next()?);
                Some(Entry {
                    version,
                    url,
                    digest,
                    created: DateTime::parse_from_rfc3339(&fields.next()?).ok(),
                })
            },
        )
    }
}

impl<'de> Deserialize<'de> for Charts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(HashMap::new()))
    }
}

impl<'de> Visitor<'de> for Charts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("charts by their names")
    }

    /// One past the limit is kept, to tell of it.
    fn visit_map<A: MapAccess<'de>>(mut self, mut charts: A) -> Result<Self, A::Error> {
        while self.0.len() <= MOST_CHARTS {
            let Some((name, versions)) = charts.next_entry::<_, Option<_>>()? else {
                return Ok(self);
            };
            self.0.extend(versions.map(|it| (name, it)));
        }
        while charts.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for FirstUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(None))
    }
}

impl<'de> Visitor<'de> for FirstUrl {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of URLs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut urls: A) -> Result<Self, A::Error> {
        let Some(first) = urls.next_element()? else { return Ok(self) };
        while urls.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Self(first))
    }
}

impl<'de> Deserialize<'de> for Versions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Lines)
    }
}

struct Lines;

impl<'de> Visitor<'de> for Lines {
    type Value = Versions;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of versions")
    }

    /// An entry that could not be pulled is dropped.
    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Versions, A::Error> {
        #[derive(Deserialize)]
        struct Written {
            version: Option<String>,
            urls: Option<FirstUrl>,
            digest: Option<String>,
            created: Option<String>,
        }
        let mut lines = DeflateEncoder::new(Vec::new(), Compression::fast());
        while let Some(entry) = entries.next_element::<Option<Written>>()? {
            let Some(Written { version, urls, digest, created }) = entry else { continue };
            let url = urls.and_then(|it| it.0);
            let fields = [version, url, digest, created].map(Option::unwrap_or_default);
            let is_plain = !fields.iter().any(|field| field.contains(char::is_control));
            if is_plain && chart_version_of(&fields[0]).is_some() && !fields[1].is_empty() {
                lines
                    .write_all((fields.join("\t") + "\n").as_bytes())
                    .map_err(de::Error::custom)?;
            }
        }
        Ok(Versions(lines.finish().map_err(de::Error::custom)?.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    const INDEX: &str = "apiVersion: v1
entries:
  none: null
  app:
  - {version: 1.0.0+b, urls: [old], created: '2026-01-01T12:00:00+05:00', maintainers: &m [{name: a}]}
  - {version: 1.0.0+a, urls: [new, second], created: '2026-01-01T09:00:00Z', maintainers: *m}
  - null
  - {version: 2.0.0-rc.1, urls: [rc]}
  - {version: 3.0.0, urls: []}
  - {version: latest, urls: [word]}
  - {version: 'v0.9', urls: [short]}
";

    #[test]
    fn an_exact_version_wins_then_the_highest_then_the_newest() {
        let json = yaml::parse(INDEX.as_bytes()).unwrap()[0].to_string();
        for text in [INDEX.into(), format!("\u{feff}{}", INDEX.replace('\n', "\r\n")), json] {
            let index = Index::parse(text.as_bytes()).unwrap();
            for (wanted, url) in
                [("*", "new"), ("1.0.0+b", "old"), (">=1.0.0-0", "rc"), ("0.x", "short")]
            {
                assert_eq!(index.find("app", wanted).unwrap().url, url, "{wanted}");
            }
            for (chart, wanted, error) in [
                ("app", "3.x", "the chart \"app\" has no version \"3.x\""),
                ("app", "latest", "\"latest\" is neither a version nor a range"),
                ("none", "*", "there is no chart \"none\""),
            ] {
                assert_eq!(index.find(chart, wanted).unwrap_err(), error);
            }
        }
    }

    #[test]
    fn any_number_of_entries_may_share_an_anchor() {
        let entries = (1..500)
            .map(|it| format!("  - {{version: 4.0.{it}, urls: [u{it}], maintainers: *m}}\n"));
        let text = INDEX.to_owned() + &entries.collect::<String>();
        assert_eq!(Index::parse(text.as_bytes()).unwrap().find("app", "*").unwrap().url, "u499");
    }

    #[test]
    fn too_many_charts_are_refused_with_the_limit() {
        let charts = Vec::from_iter((0..=MOST_CHARTS).map(|it| format!(r#""{it}":[]"#))).join(",");
        let text = format!(r#"{{"apiVersion": "v1", "entries": {{{charts}}}}}"#);
        assert_eq!(Index::parse(text.as_bytes()).err().unwrap(), "it has more than 20000 charts");
    }

    #[test]
    fn another_page_is_refused_and_not_quoted() {
        for text in [
            "",
            "<html>hunter2</html>",
            "{\"entries\": \"hunter2\"}",
            "hunter2: 1",
            "entries: [hunter2",
        ] {
            let error = Index::parse(text.as_bytes()).err().unwrap();
            assert!(error.contains("index of charts") && !error.contains("hunter2"), "{error}");
        }
    }
}
