//! The one thing to know of an owner, a set or a source: its state, and why, in a sentence.

use super::owners::Summary;
use super::readiness::{Attention, Readiness};
use super::sets::Set;
use crate::rollout::stages::Phase;
use crate::sync::record::NoteState;

/// [`Attention`], with what is held told apart. Those that most need a person come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Failing,
    NeedsApproval,
    HoldsDeletions,
    RolledBack,
    Drifted,
    Blocked,
    Paused,
    Progressing,
    Ready,
}

pub struct Concern {
    pub state: State,
    pub reason: String,
}

impl State {
    pub const ALL: [Self; 9] = [
        Self::Failing,
        Self::NeedsApproval,
        Self::HoldsDeletions,
        Self::RolledBack,
        Self::Drifted,
        Self::Blocked,
        Self::Paused,
        Self::Progressing,
        Self::Ready,
    ];

    pub fn needs_attention(self) -> bool {
        self < Self::Progressing
    }
}

impl Concern {
    fn new(state: State, reason: impl Into<String>) -> Self {
        Self { state, reason: reason.into() }
    }
}

impl Readiness {
    pub fn concern(&self) -> Concern {
        let trouble = self.trouble().unwrap_or_default();
        match self.attention() {
            Attention::Failing => Concern::new(State::Failing, trouble),
            Attention::Paused => Concern::new(
                State::Paused,
                format!("It is {}.", self.pause_in_full().unwrap_or_default()),
            ),
            Attention::Ready => Concern::new(State::Ready, ""),
            _ => Concern::new(State::Progressing, trouble),
        }
    }
}

impl Summary {
    pub fn concern(&self) -> Concern {
        let of_source = self.source.as_ref().and_then(|it| {
            let why = it.readiness.obstacle()?;
            Some(format!("Its source {} stands still: {why}", it.readiness.key()))
        });
        let of_root = self.root_cause.as_ref().and_then(|root| {
            Some(format!("It waits for {}: {}", root.chain.last()?, root.why.lines().last()?))
        });
        let own = self.readiness.concern();
        match self.attention() {
            Attention::Blocked => {
                Concern::new(State::Blocked, of_root.or(of_source).unwrap_or(own.reason))
            }
            Attention::Progressing => {
                Concern::new(State::Progressing, of_root.unwrap_or(own.reason))
            }
            Attention::Held => self.held(),
            Attention::Paused if !self.readiness.paused => Concern::new(
                State::Paused,
                of_source.or_else(|| self.remarks(&[NoteState::Paused])).unwrap_or_default(),
            ),
            Attention::Failing | Attention::Paused | Attention::Ready => own,
        }
    }

    fn held(&self) -> Concern {
        let waiting = self.waiting.as_ref().unwrap_or(&self.readiness.message);
        let (held, drifted) = (
            self.remarks(&[NoteState::Held]),
            self.remarks(&[NoteState::Drifted, NoteState::Contested]),
        );
        match (held, &self.pin, drifted) {
            (Some(held), ..) if !self.awaits_approval => Concern::new(State::HoldsDeletions, held),
            (_, Some(pin), _) if !self.awaits_approval => {
                Concern::new(State::RolledBack, &pin.message)
            }
            (.., Some(drifted)) if !self.awaits_approval => Concern::new(State::Drifted, drifted),
            // Later lines are the commands that approve it.
            _ => Concern::new(State::NeedsApproval, waiting.lines().next().unwrap_or_default()),
        }
    }

    /// The first in one of those states, and how many more there are.
    fn remarks(&self, states: &[NoteState]) -> Option<String> {
        let mut found = self.objects.iter().filter(|it| states.contains(&it.state));
        let first = found.next()?;
        Some(match found.count() {
            0 => format!("{}: {}", first.object, first.reason),
            more => format!("{}, and {more} more: {}", first.object, first.reason),
        })
    }
}

impl Set {
    pub fn concern(&self) -> Concern {
        let waiting = self.stages.iter().find(|it| it.approval.is_some());
        let under_way =
            self.stages.iter().find(|it| matches!(it.phase, Phase::Progressing | Phase::Soaking));
        match (self.attention(), waiting, under_way) {
            (Attention::Held, Some(stage), _) => {
                let next = stage.next.as_deref().unwrap_or_default();
                Concern::new(
                    State::NeedsApproval,
                    format!("{next} waits to enter the stage {}.", stage.name),
                )
            }
            (Attention::Progressing, _, Some(stage)) => {
                Concern::new(State::Progressing, format!("Stage {}: {}", stage.name, stage.message))
            }
            _ => self.readiness.concern(),
        }
    }
}
