//! Lets sources that ask the same of a server, with the same credentials, ask once.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Cause, Fault};
use crate::manifest::Digest;
use crate::net::Deadline;

/// How often one who waits for another's request looks at its own deadline.
const DEADLINE_CHECK: Duration = Duration::from_millis(100);

type AnySlot = dyn Any + Send + Sync;

/// An answer is kept for as long as a source holds its slot.
#[derive(Default)]
pub struct Slots(Mutex<HashMap<(TypeId, Digest), Weak<AnySlot>>>);

#[derive(Clone, Default)]
pub struct HeldSlots(Vec<Arc<AnySlot>>);

struct Slot<V> {
    /// With when it was asked for.
    answer: Option<(Instant, V)>,
    /// A fault that is given without asking, until then or for ever.
    refusal: Option<(Option<Instant>, Fault)>,
}

/// The questions of one poll.
pub struct Sharing<'a> {
    slots: &'a Slots,
    deadline: &'a Deadline,
    /// What was asked for since then is recent.
    since: Instant,
    held: RefCell<HeldSlots>,
    oldest: Cell<Option<Instant>>,
}

impl Slots {
    fn slot<V: Send + 'static>(&self, question: &impl Hash) -> Arc<Mutex<Slot<V>>> {
        let (key, mut slots) = ((TypeId::of::<V>(), digest_of(question)), self.0.lock());
        if let Some(slot) = slots.get(&key).and_then(|slot| slot.upgrade()?.downcast().ok()) {
            return slot;
        }
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
        }
        let slot = Arc::new(Mutex::new(Slot { answer: None, refusal: None }));
        slots.insert(key, Arc::downgrade(&slot) as Weak<AnySlot>);
        slot
    }
}

impl<'a> Sharing<'a> {
    pub fn new(slots: &'a Slots, since: Instant, deadline: &'a Deadline) -> Self {
        Self { slots, deadline, since, held: RefCell::default(), oldest: Cell::new(None) }
    }

    /// A recent answer to a question whose answer may change. `ask` is given the one before.
    pub fn recent<V: Clone + Send + 'static>(
        &self,
        question: impl Hash,
        ask: impl FnOnce(Option<&V>) -> Result<V, Fault>,
    ) -> Result<V, Fault> {
        let (asked, answer) =
            self.answer(question, |asked, _| asked >= self.since, |_| false, ask)?;
        self.oldest.set(Some(self.oldest.get().map_or(asked, |oldest| oldest.min(asked))));
        Ok(answer)
    }

    /// The answer to a question about a digest. That its content is unusable is an answer too.
    pub fn lasting<V: Clone + Send + 'static>(
        &self,
        question: impl Hash,
        ask: impl FnOnce() -> Result<V, Fault>,
    ) -> Result<V, Fault> {
        let lasts = |cause| matches!(cause, Cause::Content | Cause::TooLarge);
        Ok(self.answer(question, |_, _| true, lasts, |_| ask())?.1)
    }

    /// The last answer if it fits, or else one that `ask` makes from it.
    pub fn fitting<V: Clone + Send + 'static>(
        &self,
        question: impl Hash,
        fits: impl Fn(&V) -> bool,
        ask: impl FnOnce(Option<&V>) -> Result<V, Fault>,
    ) -> Result<V, Fault> {
        Ok(self.answer(question, |_, answer| fits(answer), |_| false, ask)?.1)
    }

    pub fn held(&self) -> HeldSlots {
        self.held.borrow().clone()
    }

    /// When the oldest of the recent answers was asked for.
    pub fn oldest(&self) -> Option<Instant> {
        self.oldest.get()
    }

    fn answer<V: Clone + Send + 'static>(
        &self,
        question: impl Hash,
        fits: impl Fn(Instant, &V) -> bool,
        lasts: impl Fn(Cause) -> bool,
        ask: impl FnOnce(Option<&V>) -> Result<V, Fault>,
    ) -> Result<(Instant, V), Fault> {
        let shared = self.slots.slot::<V>(&question);
        self.held.borrow_mut().0.push(shared.clone());
        let mut slot = loop {
            match shared.try_lock_for(DEADLINE_CHECK) {
                Some(slot) => break slot,
                None => self.deadline.check()?,
            }
        };
        let now = Instant::now();
        match (&slot.answer, &slot.refusal) {
            (_, Some((until, fault))) if until.is_none_or(|until| now < until) => {
                return Err(fault.clone());
            }
            (Some((asked, answer)), None) if fits(*asked, answer) => {
                return Ok((*asked, answer.clone()));
            }
            _ => {}
        }
        let answer = ask(slot.answer.as_ref().map(|(_, answer)| answer));
        slot.refusal = answer.as_ref().err().map(|fault| match fault.cause {
            Cause::Throttled(wait) => (Some(Instant::now() + wait), fault.clone()),
            cause => ((!lasts(cause)).then_some(now), fault.clone()),
        });
        Ok(slot.answer.insert((now, answer?)).clone())
    }
}

/// It stands for a question that may hold a password, so two must never have the same.
fn digest_of(question: &impl Hash) -> Digest {
    struct Parts(Vec<Vec<u8>>);
    impl Hasher for Parts {
        fn write(&mut self, bytes: &[u8]) {
            self.0.push(bytes.into());
        }

        fn finish(&self) -> u64 {
            0
        }
    }
    let mut parts = Parts(Vec::new());
    question.hash(&mut parts);
    Digest::of_parts(parts.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often three polls that hold their slots ask, if each gets this answer.
    fn asks(answer: Result<u8, Cause>, is_lasting: bool, wants_a_new_one: bool) -> usize {
        let (slots, deadline) = (Slots::default(), Deadline::after(Duration::from_secs(60)));
        let (began, count, mut held) = (Instant::now(), Cell::new(0), Vec::new());
        let ask = || {
            count.set(count.get() + 1);
            answer.map_err(|cause| cause.because("no"))
        };
        for _ in 0..3 {
            let since = if wants_a_new_one { began + Duration::from_secs(3600) } else { began };
            let sharing = Sharing::new(&slots, since, &deadline);
            let got = if is_lasting {
                sharing.lasting("it", ask)
            } else {
                sharing.recent("it", |_| ask())
            };
            assert_eq!(got.map_err(|fault| fault.cause), answer);
            held.push(sharing.held());
        }
        count.get()
    }

    #[test]
    fn an_answer_is_shared_and_a_fault_only_where_asking_again_cannot_help() {
        let throttled = Cause::Throttled(Duration::from_secs(600));
        for (answer, is_lasting, wants_a_new_one, expected) in [
            (Ok(1), false, false, 1),
            (Ok(1), false, true, 3),
            (Ok(1), true, true, 1),
            (Err(Cause::Fetch), false, false, 3),
            (Err(Cause::Fetch), true, false, 3),
            (Err(Cause::Content), true, false, 1),
            (Err(Cause::TooLarge), false, false, 3),
            (Err(throttled), false, true, 1),
        ] {
            assert_eq!(
                asks(answer, is_lasting, wants_a_new_one),
                expected,
                "{answer:?} {is_lasting}"
            );
        }
    }

    #[test]
    fn an_answer_goes_with_its_last_holder_and_never_to_another_question() {
        let (slots, deadline) = (Slots::default(), Deadline::after(Duration::from_secs(60)));
        let poll = || Sharing::new(&slots, Instant::now(), &deadline);
        let first = poll();
        assert_eq!(first.lasting(("ab", "c"), || Ok(1)), Ok(1));
        assert_eq!(poll().lasting(("a", "bc"), || Ok(2)), Ok(2));
        assert_eq!(poll().lasting(("ab", "c"), || Ok(3)), Ok(1));
        drop(first);
        assert_eq!(poll().lasting(("ab", "c"), || Ok(4)), Ok(4));
    }
}
