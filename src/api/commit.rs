//! What a person knows a commit by. It travels in the maps that Flux's statuses have for extras.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::shorten;

const SUBJECT: &str = "holdfast.dev/subject";
const AUTHOR: &str = "holdfast.dev/author";
const LONGEST: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Commit {
    pub subject: String,
    pub author: String,
}

impl Commit {
    pub fn new((subject, author): (String, String)) -> Self {
        Self { subject: shorten(&subject, LONGEST), author: shorten(&author, LONGEST) }
    }

    pub fn in_metadata(metadata: Option<&BTreeMap<String, String>>) -> Option<Self> {
        Some(Self {
            subject: metadata?.get(SUBJECT)?.clone(),
            author: metadata?.get(AUTHOR)?.clone(),
        })
    }

    pub fn as_metadata(&self) -> BTreeMap<String, String> {
        [(SUBJECT.into(), self.subject.clone()), (AUTHOR.into(), self.author.clone())].into()
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.subject, self.author)
    }
}
