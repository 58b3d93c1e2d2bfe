use std::fmt;

use crate::manifest::yaml;

/// Why a build failed, where, and through which kustomizations it got there. It quotes no value
/// of an object, a generator or a variable.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    problem: Problem,
    /// What was being worked on, innermost first.
    subjects: Vec<String>,
    /// The line of a file that is yet to be named.
    line: u32,
    /// Files with lines, innermost first.
    places: Vec<(String, u32)>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Problem {
    #[error("the path {0} does not exist")]
    MissingPath(String),
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("{0} leads outside the source")]
    Escapes(String),
    #[error("cannot read {0}: {1}")]
    Unreadable(String, String),
    #[error(transparent)]
    Yaml(yaml::Problem),
    #[error("the limit of {0} {1} is exceeded")]
    Limit(usize, &'static str),
    #[error(
        "the limit of {0} MiB of memory for all builds is exceeded: split the path, or raise --build-memory"
    )]
    Memory(u32),
    /// What a remote, Helm or a key had to say.
    #[error("{0}")]
    Outside(String),
    #[error("{0}")]
    Invalid(String),
}

/// An [`Error`] for input that breaks a rule, from a format string.
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::kustomize::Error::from($crate::kustomize::error::Problem::Invalid(format!($($message)+)))
    };
}
pub(super) use invalid;

impl Error {
    /// Whether the path that the build was to start from does not exist.
    pub fn is_missing_path(&self) -> bool {
        matches!(self.0.problem, Problem::MissingPath(_))
    }

    pub(super) fn is_out_of_memory(&self) -> bool {
        matches!(self.0.problem, Problem::Memory(_))
    }

    pub(super) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.subjects.push(subject.to_string());
        self
    }

    /// Sets the line, unless a nearer one is known.
    pub(super) fn on_line(mut self, line: u32) -> Self {
        if self.0.line == 0 {
            self.0.line = line;
        }
        self
    }

    /// Names the file at fault or, if one is named already, the next that led there.
    pub(super) fn in_file(mut self, file: impl fmt::Display) -> Self {
        let (file, line) = (file.to_string(), std::mem::take(&mut self.0.line));
        if self.0.places.last().is_none_or(|last| last.0 != file) {
            self.0.places.push((file, line));
        }
        self
    }

    /// For a text that is embedded in a file, whose lines are not the file's.
    pub(super) fn in_embedded(mut self, text: &str) -> Self {
        match std::mem::take(&mut self.0.line) {
            0 => self,
            line => self.about(format_args!("line {line} of {text}")),
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self(Box::new(Details { problem, subjects: Vec::new(), line: 0, places: Vec::new() }))
    }
}

impl From<yaml::Error> for Error {
    fn from(error: yaml::Error) -> Self {
        Self::from(Problem::Yaml(error.problem)).on_line(error.line)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut places = self.0.places.iter().map(|(file, line)| match line {
            0 => file.clone(),
            line => format!("{file}:{line}"),
        });
        let mut parts: Vec<_> = places.next().into_iter().collect();
        parts.extend(self.0.subjects.iter().rev().cloned());
        parts.push(self.0.problem.to_string());
        let mut message = parts.join(": ");
        let chain: Vec<_> = places.collect();
        if !chain.is_empty() {
            message += &format!(" (reached from {})", chain.join(", from "));
        }
        // Names come from the repository, and must not steer a terminal.
        f.write_str(&message.replace(char::is_control, " "))
    }
}

impl std::error::Error for Error {}
