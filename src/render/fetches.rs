//! The remotes of one build, across its attempts. A large build fetches between its turns, so a
//! silent server keeps no other waiting.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::kustomize::{Decryptor, Outside, Remote, Render, Snapshot};

#[derive(Default)]
pub struct Fetches {
    answers: Mutex<HashMap<Remote, Result<Snapshot, String>>>,
    /// The first that was asked for and not waited for.
    missed: Mutex<Option<Remote>>,
}

struct View<'a> {
    fetches: &'a Fetches,
    outside: &'a dyn Outside,
    waits: bool,
}

impl Fetches {
    pub fn through<'a>(&'a self, outside: &'a dyn Outside) -> impl Outside + 'a {
        View { fetches: self, outside, waits: true }
    }

    pub fn without_waiting<'a>(&'a self, outside: &'a dyn Outside) -> impl Outside + 'a {
        View { fetches: self, outside, waits: false }
    }

    pub fn take_missed(&self) -> Option<Remote> {
        self.missed.lock().take()
    }
}

impl Outside for View<'_> {
    fn fetch(&self, remote: &Remote) -> Result<Snapshot, String> {
        if let Some(answer) = self.fetches.answers.lock().get(remote) {
            return answer.clone();
        }
        if !self.waits {
            self.fetches.missed.lock().get_or_insert_with(|| remote.clone());
            return Err("it has yet to be fetched".into());
        }
        let answer = self.outside.fetch(remote);
        self.fetches.answers.lock().insert(remote.clone(), answer.clone());
        answer
    }

    fn render(&self, chart: &Render) -> Result<Vec<u8>, String> {
        self.outside.render(chart)
    }

    fn decryptor(&self) -> Option<&dyn Decryptor> {
        self.outside.decryptor()
    }
}
