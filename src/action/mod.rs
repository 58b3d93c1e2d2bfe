//! What a person can do to a cluster, whether by a command or from the web page. Nothing here prints or asks.

pub mod approve;
pub mod pause;
pub mod reconcile;
pub mod rollback;

/// What to tell the person afterwards.
#[derive(Default)]
pub struct Report {
    pub done: Vec<String>,
    pub warnings: Vec<String>,
    /// What stopped it, after a part was done.
    pub failure: Option<anyhow::Error>,
}

impl Report {
    pub fn of(done: String) -> Self {
        Self { done: vec![done], ..Self::default() }
    }

    pub fn say(&mut self, line: impl Into<String>) {
        self.done.push(line.into());
    }

    pub fn warn(&mut self, line: impl Into<String>) {
        self.warnings.push(line.into());
    }
}
