//! Any instant is a safe instant to die, and any request may fail.
//!
//! Several lanes, each a namespace with its own repository, take a commit at once, and each is
//! disturbed at a different request.
//! Rounds go on until a commit needs fewer requests than its lane allows it.

mod kustomizations;
mod releases;
mod rollouts;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

const LANES: usize = 6;

/// A commit cannot be done in fewer writes than this: fewer means that the proxy missed some.
const FEWEST_WRITES: usize = 10;

trait Lane {
    fn new(t: Scenario) -> Self;
    fn scenario(&self) -> &Scenario;
    /// Asks for the next change.
    fn commit(&mut self);
    /// Panics if anything has been lost.
    fn check(&mut self);
    /// Fails with the first difference between the cluster and the latest change.
    fn converged(&mut self) -> Result<(), String>;
}

#[derive(Clone, Copy)]
enum Fault {
    /// The Nth write takes effect, and nothing after it reaches the server.
    Cut,
    /// The Nth request, and no other, meets this.
    Once(Verdict),
}

/// For each lane's namespace, how many more requests may pass before its fault strikes.
#[derive(Clone, Default)]
struct Fuses(Arc<Mutex<HashMap<String, usize>>>);

impl Fuses {
    fn judge(&self, fault: Fault, call: &Call) -> Verdict {
        let mut fuses = self.0.lock();
        let Some(left) = fuses.get_mut(call.namespace()) else { return Verdict::Pass };
        match fault {
            Fault::Cut if *left == 0 => return Verdict::Drop,
            Fault::Cut if !call.is_write() => return Verdict::Pass,
            Fault::Once(_) if *left == 0 => return Verdict::Pass,
            _ => *left -= 1,
        }
        match fault {
            _ if *left > 0 => Verdict::Pass,
            Fault::Cut => Verdict::DropAnswer,
            Fault::Once(verdict) => verdict,
        }
    }

    fn has_blown(&self, lane: &impl Lane) -> bool {
        self.0.lock()[&lane.scenario().ns] == 0
    }
}

/// Disturbs a commit at its Nth request for every N. `recover` runs once in each round, when every
/// lane has met its fault; it must call the function that it is given, which fixes the network.
fn for_every_n<L: Lane>(fault: Fault, recover: impl Fn(&mut Holdfast, &mut [L], &dyn Fn())) {
    let root = Scenario::sharded();
    let (proxy, fuses) = (Proxy::start(&root.cluster), Fuses::default());
    let armed = fuses.clone();
    proxy.intercept(move |call| armed.judge(fault, call));
    let mut lanes: Vec<L> = (0..LANES).map(|_| L::new(root.sibling())).collect();
    let mut holdfast = root.start_behind(&proxy, &["--concurrency", "16"]);
    let converge = |lanes: &mut [L]| {
        lanes.iter_mut().for_each(|lane| eventually("a lane to converge", || lane.converged()));
    };
    converge(&mut lanes);

    for first in (1..).step_by(LANES) {
        for (lane, n) in lanes.iter_mut().zip(first..) {
            println!("{} is disturbed at request {n}", lane.scenario().ns);
            fuses.0.lock().insert(lane.scenario().ns.clone(), n);
            lane.commit();
        }
        for lane in &mut lanes {
            eventually("the fault or the end", || {
                if fuses.has_blown(lane) { Ok(()) } else { lane.converged() }
            });
        }
        let is_past_the_end = lanes.last().is_some_and(|lane| !fuses.has_blown(lane));
        recover(&mut holdfast, &mut lanes, &|| fuses.0.lock().clear());
        converge(&mut lanes);
        if is_past_the_end {
            return assert!(first + LANES > FEWEST_WRITES);
        }
        assert!(first < 200, "the requests never end");
    }
}

fn crash_after_every_write<L: Lane>(while_down: fn(&mut L), restart: fn(&mut Holdfast)) {
    for_every_n::<L>(Fault::Cut, |holdfast, lanes, end_fault| {
        holdfast.kill();
        for lane in lanes {
            lane.check();
            while_down(lane);
        }
        end_fault();
        restart(holdfast);
    });
}

fn fail_every_request<L: Lane>(verdict: Verdict) {
    for_every_n::<L>(Fault::Once(verdict), |_, _, end_fault| end_fault());
}
