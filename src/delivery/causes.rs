//! When to look into what an owner waits for. A rollout that ends in a moment costs no request.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::lines;
use crate::cluster::Client;
use crate::diagnosis::{self, Diagnosis, Finding};
use crate::health::cause::Reason;
use crate::manifest::{Digest, ObjectId, Redactor};

const SHORTEST_GAP: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_secs(30);

/// What is kept for as long as something is not healthy.
#[derive(Default)]
pub struct Causes(Option<Wait>);

struct Wait {
    subject: Digest,
    since: Instant,
    next_look: Instant,
    findings: Vec<Finding>,
    told: HashSet<(ObjectId, Reason)>,
}

/// What one run has to say of them.
#[derive(Default)]
pub struct Explanation {
    /// To append to a message: a line for each cause.
    pub suffix: String,
    /// The causes that no earlier run had.
    pub news: Vec<(Reason, String)>,
    /// When to look again.
    pub due: Option<Duration>,
}

impl Causes {
    /// Another `subject`, such as a new build, begins anew. A failure is looked into at once.
    pub async fn explain(
        &mut self,
        client: &Client,
        subject: Digest,
        awaited: &[ObjectId],
        has_failed: bool,
        redactor: &Redactor,
    ) -> Explanation {
        let (earlier, now) = (self.0.take().filter(|it| it.subject == subject), Instant::now());
        if !awaited.iter().any(diagnosis::applies_to) {
            return Explanation::default();
        }
        let wait = self.0.insert(earlier.unwrap_or_else(|| Wait {
            subject,
            since: now,
            next_look: now + SHORTEST_GAP,
            findings: Vec::new(),
            told: HashSet::new(),
        }));
        wait.findings.retain(|finding| awaited.contains(&finding.object));
        if now >= wait.next_look || (has_failed && wait.findings.is_empty()) {
            wait.findings = Diagnosis::of(client, awaited).await.findings;
            wait.next_look =
                Instant::now() + (wait.since.elapsed() / 4).clamp(SHORTEST_GAP, LONGEST_GAP);
        }
        let said = |finding: &Finding| redactor.redact(&finding.to_string());
        let news = wait
            .findings
            .iter()
            .filter(|it| wait.told.insert((it.object.clone(), it.cause.reason)));
        Explanation {
            news: news.map(|finding| (finding.cause.reason, said(finding))).collect(),
            suffix: match lines(wait.findings.iter().map(said)) {
                none if none.is_empty() => none,
                some => format!("\n{some}"),
            },
            due: (!has_failed).then(|| wait.next_look.saturating_duration_since(Instant::now())),
        }
    }
}
