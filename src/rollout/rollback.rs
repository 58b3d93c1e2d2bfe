//! Where a rollback goes, and whether one happens by itself.

use std::time::Duration;

use super::history::{Attempt, History, Outcome};
use super::pin::{FORMAT, Rollback};
use super::revision::{commit, is_same, short};

/// `SyncPolicy.spec.rollback`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Automatic {
    pub within: Duration,
    pub after_hooks: bool,
}

/// Why an unhealthy revision stays.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    TooLate,
    Repeated,
    NoEarlierRevision,
    EarlierUnhealthy(String),
    /// The spec or a variable has changed, which a pin does not undo.
    OtherInputs,
    HookHasRun,
    /// The earlier revision cannot be had, for this reason.
    Unavailable(String),
}

impl History {
    /// The last healthy revision before the current one. One that was rolled back does not count.
    pub fn last_healthy(&self) -> Option<&Attempt> {
        let (current, mut rejected) = (self.current()?, Vec::new());
        self.attempts.iter().find(|it| {
            rejected.extend((it.is_rolled_back || it.build == current.build).then_some(&it.build));
            it.outcome == Outcome::Succeeded
                && !rejected.contains(&&it.build)
                && !is_same(&it.revision, &current.revision)
        })
    }

    /// A rollback from the current attempt, which is at `revision` by now, to one that builds to `build`.
    pub fn rollback(&self, revision: &str, to: &str, build: Option<&str>) -> Rollback {
        let built = Vec::from_iter(self.attempts.iter().filter(|it| it.build.is_some()));
        let is_target = |it: &&Attempt| is_same(&it.revision, to) || it.build.as_deref() == build;
        let count = built.iter().position(is_target).unwrap_or(built.len().min(1));
        let undone = built.get(..count).unwrap_or_default();
        let names = undone.iter().flat_map(|it| [Some(&it.revision), it.build.as_ref()]).flatten();
        let from_git = || undone.iter().filter(|it| it.pin.is_none());
        let (newest, oldest) = (from_git().next(), from_git().next_back());
        let since = oldest.and_then(|it| it.previous.as_deref()).unwrap_or(to);
        let range = commit(since).zip(newest.and_then(|it| commit(&it.revision)));
        Rollback {
            format: FORMAT,
            to: to.into(),
            from: undone.first().map_or(revision, |it| &it.revision).into(),
            build: build.map(String::from),
            rejected: names.cloned().chain([revision.into()]).collect(),
            revert: range.map(|(good, bad)| format!("{good:.12}..{bad:.12}")),
            ..Rollback::default()
        }
    }
}

impl Automatic {
    /// Where the current attempt is to be rolled back to. `None` unless it is unhealthy.
    pub fn decide(self, history: &History) -> Option<Result<&Attempt, Refusal>> {
        let mut all = history.attempts.iter().filter(|it| it.build.is_some());
        let current = all.next().filter(|it| it.outcome == Outcome::Unhealthy)?;
        let is_unjudged = |it: &&Attempt| it.outcome == Outcome::Superseded || it.left_no_trace();
        let has_run_hooks =
            current.has_run_hooks || all.clone().take_while(is_unjudged).any(|it| it.has_run_hooks);
        let lasted =
            current.unhealthy_since.and_then(|since| (since - current.started).to_std().ok());
        let is_repeated = current.pin.is_some()
            || all.clone().any(|it| it.is_rolled_back && it.build == current.build);
        Some(match all.find(|it| !is_unjudged(it)) {
            _ if lasted > Some(self.within) => Err(Refusal::TooLate),
            _ if is_repeated => Err(Refusal::Repeated),
            None => Err(Refusal::NoEarlierRevision),
            Some(it) if it.outcome != Outcome::Succeeded => {
                Err(Refusal::EarlierUnhealthy(it.revision.clone()))
            }
            Some(it) if is_same(&it.revision, &current.revision) => Err(Refusal::OtherInputs),
            Some(_) if has_run_hooks && !self.after_hooks => Err(Refusal::HookHasRun),
            Some(earlier) => Ok(earlier),
        })
    }
}

impl Refusal {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::TooLate => "TooLate",
            Self::Repeated => "AlreadyRolledBack",
            Self::NoEarlierRevision => "NoEarlierRevision",
            Self::OtherInputs => "InputsChanged",
            Self::EarlierUnhealthy(_) => "EarlierRevisionUnhealthy",
            Self::HookHasRun => "HookHasRun",
            Self::Unavailable(_) => "RevisionUnavailable",
        }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it is not rolled back, since ")?;
        match self {
            Self::TooLate => f.write_str("it was healthy for longer than rollback.within"),
            Self::Repeated => f.write_str("it has been part of a rollback before"),
            Self::Unavailable(why) => f.write_str(why),
Self::NoEarlierRevision => f.write_str("no earlier revision is known"),
            Self::EarlierUnhealthy(revision) => write!(f, "{} was not healthy either", short(revision)),
            Self::OtherInputs => f.write_str("its spec or a variable has changed, which a pin does not undo"),
            Self::HookHasRun => f.write_str(
                "a hook has run, which a rollback does not undo: run holdfast rollback if that is safe, or set rollback.afterHooks",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rollout::Pin;
    use crate::rollout::history::tests::after;

    fn letter(attempt: &Attempt) -> String {
        attempt.revision[10..11].into()
    }

    #[test]
    fn an_automatic_rollback_happens_once_and_only_to_what_was_healthy() {
        for (runs, after_hooks, expected) in [
            ("a:ok b:sick", false, "a"),
            ("a:ok b:ok b:sick", false, "a"),
            ("a:ok b:wait b:wait b:wait b:wait b:sick", false, "a"),
            ("a:ok b:ok b:ok b:ok b:ok b:sick", false, "TooLate"),
            ("a:ok b:wait c:broken d:refused e:sick", false, "a"),
            ("a:ok b:sick a:pin c:sick", false, "a"),
            ("a:ok b:fail", false, ""),
            ("a:ok b:wait", false, ""),
            ("b:sick", false, "NoEarlierRevision"),
            ("a:ok a:sick b:sick", false, "EarlierRevisionUnhealthy"),
            ("a:ok b:fail c:sick", false, "EarlierRevisionUnhealthy"),
            ("a:ok b:sick a:pin b:sick", false, "AlreadyRolledBack"),
            ("a:ok b:sick a:pin a:sick", false, "AlreadyRolledBack"),
            ("a:hook b:sick", false, "a"),
            ("a:ok b:hooked b:sick", false, "HookHasRun"),
            ("a:ok b:hooked c:sick", false, "HookHasRun"),
            ("a:ok b:hooked b:sick", true, "a"),
        ] {
            let (policy, history) =
                (Automatic { within: Duration::from_secs(180), after_hooks }, after(runs));
            let decided =
                policy.decide(&history).map(|it| it.map_or_else(|why| why.reason().into(), letter));
            assert_eq!(decided.unwrap_or_default(), expected, "{runs}");
        }
    }

    #[test]
    fn each_rollback_by_hand_goes_further_back() {
        for (runs, expected) in [
            ("a:ok b:ok c:ok", "b"),
            ("a:ok b:sick c:wait d:broken", "a"),
            ("a:ok b:ok c:ok b:pin", "a"),
            ("a:ok b:ok c:ok b:pin a:pin", ""),
            ("a:ok b:ok a:pin b:ok c:ok", "b"),
            ("a:ok", ""),
        ] {
            assert_eq!(
                after(runs).last_healthy().map(letter).unwrap_or_default(),
                expected,
                "{runs}"
            );
        }
    }

    #[test]
    fn nothing_that_a_rollback_undoes_ends_its_pin() {
        let revision = |letter: &str| format!("main@sha1:{}", letter.repeat(40));
        let pin = Pin::from(after("a:ok b:ok c:sick").rollback(
            &revision("d"),
            &revision("a"),
            Some("sha256:a"),
        ));
        for (name, build, expected) in
            [("d", "f", false), ("e", "b", false), ("e", "c", false), ("e", "a", true)]
        {
            assert_eq!(
                pin.ends_with(&revision(name), &format!("sha256:{build}")),
                expected,
                "{name} {build}"
            );
        }
        assert_eq!(pin.revert_command().unwrap(), "git revert aaaaaaaaaaaa..cccccccccccc");
    }
}
