//! Rollouts played out on a model of a fleet. A rollout is a number, and a second is a step.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

#[derive(Clone, Default)]
struct Member {
    stage: usize,
    rollout: Option<u32>,
    /// When it has finished with that.
    done_at: i64,
    is_paused: bool,
    /// Its cluster is away until then.
    down_until: i64,
}

struct Model {
    stages: Vec<Stage>,
    stored: Vec<Progress>,
    members: Vec<Member>,
    newest: String,
    bad: BTreeSet<u32>,
    approved: BTreeSet<String>,
    second: i64,
    /// The members' states are those that an earlier process has stored.
    is_unchecked: bool,
}

fn time(second: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(second, 0).unwrap()
}

fn stage(name: usize, soak: u64) -> Stage {
    Stage {
        name: name.to_string(),
        soak: Duration::from_secs(soak),
        needs_approval: false,
        max_parallel: usize::MAX,
        max_unavailable: 0,
    }
}

impl Facts for Model {
    fn now(&self) -> DateTime<Utc> {
        time(self.second)
    }

    fn newest(&self) -> Option<&str> {
        Some(&self.newest)
    }

    fn targets(&self, stage: &Stage, rollout: Option<&str>) -> Vec<Target> {
        let all =
            self.members.iter().enumerate().filter(|(_, it)| it.stage.to_string() == stage.name);
        let target = |(index, it): (usize, &Member)| Target {
            name: index.to_string(),
            is_updated: it.rollout.is_some()
                && it.rollout.map(|it| it.to_string()).as_deref() == rollout,
            state: self.state(it),
        };
        all.map(target).collect()
    }

    fn approval(&self, digest: &str) -> Approval {
        if self.approved.contains(digest) {
            Approval::GivenBy("admin".into())
        } else {
            Approval::Missing
        }
    }
}

impl Model {
    /// `sizes` has the number of members of each stage.
    fn new(stages: Vec<Stage>, sizes: &[usize]) -> Self {
        let members = sizes
            .iter()
            .enumerate()
            .flat_map(|(stage, size)| vec![Member { stage, ..Member::default() }; *size]);
        let (stored, bad, approved, second, is_unchecked) = Default::default();
        Self {
            stages,
            stored,
            members: members.collect(),
            newest: "1".into(),
            bad,
            approved,
            second,
            is_unchecked,
        }
    }

    fn state(&self, member: &Member) -> State {
        match member.rollout {
            _ if member.is_paused => State::Paused,
            None => State::Absent,
            _ if self.second < member.down_until => State::Failed("it is down".into()),
            _ if self.second < member.done_at => State::Progressing,
            Some(rollout) if self.bad.contains(&rollout) => State::Failed("it crashes".into()),
            _ => State::Healthy {
                since: time(member.done_at.max(member.down_until)),
                is_confirmed: !self.is_unchecked,
            },
        }
    }

    fn commit(&mut self) -> u32 {
        let next = self.newest.parse::<u32>().unwrap() + 1;
        self.newest = next.to_string();
        next
    }

    /// One run. A member gets its rollout only if `takes` gives the time that it needs for it.
    fn step(&mut self, mut takes: impl FnMut() -> Option<i64>) {
        self.second += 1;
        let decisions = decide(&self.stages, &self.stored, self);
        for Decision { progress, update, .. } in &decisions {
            for (name, took) in update.iter().map_while(|name| Some((name, takes()?))) {
                let member = &mut self.members[name.parse::<usize>().unwrap()];
                (member.rollout, member.done_at) =
                    (progress.rollout.as_ref().map(|it| it.parse().unwrap()), self.second + took);
            }
        }
        self.stored = decisions.into_iter().map(|it| it.progress).collect();
    }

    /// Returns the rollout of each member afterwards, with `-` for none.
    fn run(&mut self, seconds: i64) -> String {
        (0..seconds).for_each(|_| self.step(|| Some(2)));
        self.members.iter().map(|it| it.rollout.map_or("-".into(), |it| it.to_string())).collect()
    }

    fn phases(&self) -> Vec<Phase> {
        self.stored.iter().map(|it| it.phase).collect()
    }

    fn approve(&mut self) {
        self.approved.extend(self.stored.iter().filter_map(|it| it.approval.clone()));
    }
}

#[test]
fn a_revision_soaks_and_then_goes_on_a_few_at_a_time() {
    let mut fleet =
        Model::new(vec![stage(0, 10), Stage { max_parallel: 2, ..stage(1, 0) }], &[1, 5]);
    assert_eq!(
        (fleet.run(12).as_str(), fleet.phases()),
        ("1-----", vec![Phase::Soaking, Phase::Pending])
    );
    assert_eq!(
        [fleet.run(1), fleet.run(1), fleet.run(1), fleet.run(2)],
        ["111---", "111---", "11111-", "111111"]
    );
}

#[test]
fn a_bad_revision_stays_in_the_first_stage_and_its_fix_goes_through() {
    let mut fleet = Model::new(vec![stage(0, 5), stage(1, 0)], &[1, 2]);
    fleet.run(20);
    let bad = fleet.commit();
    fleet.bad.insert(bad);
    assert_eq!(
        (fleet.run(100).as_str(), fleet.phases()),
        ("211", vec![Phase::Halted, Phase::Passed])
    );
    assert_eq!(fleet.stored[0].message, "failed: 0\n0: it crashes");
    fleet.commit();
    assert_eq!(fleet.run(20), "333");
}

#[test]
fn what_fails_after_it_has_passed_goes_no_further_even_once_its_stage_has_moved_on() {
    let mut fleet =
        Model::new(vec![stage(0, 3), Stage { max_parallel: 1, ..stage(1, 0) }], &[1, 9]);
    assert_eq!(fleet.run(7), "11--------");
    fleet.members[0].down_until = 9;
    fleet.run(1);
    let bad = fleet.commit();
    fleet.bad.insert(bad);
    assert_eq!(
        (fleet.run(100).as_str(), fleet.phases()),
        ("21--------", vec![Phase::Halted, Phase::Stopped])
    );
}

#[test]
fn max_unavailable_failures_are_passed_over_but_never_all_targets() {
    for (size, down, expected) in [(3, 1, "1111"), (3, 2, "11--"), (1, 1, "1-")] {
        let mut fleet = Model::new(
            vec![Stage { max_unavailable: 1, max_parallel: 1, ..stage(0, 0) }, stage(1, 0)],
            &[size, 1],
        );
        fleet.members[..down].iter_mut().for_each(|it| it.down_until = 1000);
        assert_eq!(fleet.run(50), expected);
    }
}

#[test]
fn an_empty_stage_is_skipped_and_a_paused_target_blocks_nothing() {
    let stages = vec![Stage { needs_approval: true, ..stage(0, 900) }, stage(1, 0), stage(2, 0)];
    let mut fleet = Model::new(stages, &[0, 2, 1]);
    fleet.members[0].is_paused = true;
    assert_eq!([fleet.run(2), fleet.run(9)], ["-1-", "111"]);
    let messages = Vec::from_iter(fleet.stored.iter().map(|it| it.message.as_str()));
    assert_eq!(messages[..2], ["it has no targets", "1 of 1 targets are healthy; paused: 0"]);
}

#[test]
fn a_fleet_that_is_paused_as_a_whole_still_takes_its_stages_whoever_is_resumed_first() {
    let mut fleet =
        Model::new(vec![stage(0, 10), Stage { max_parallel: 1, ..stage(1, 0) }], &[1, 2]);
    fleet.run(30);
    fleet.members.iter_mut().for_each(|it| it.is_paused = true);
    fleet.commit();
    assert_eq!(fleet.run(100), "111");
    fleet.members[1..].iter_mut().for_each(|it| it.is_paused = false);
    assert_eq!(fleet.run(5), "111");
    fleet.members[0].is_paused = false;
    assert_eq!([fleet.run(12), fleet.run(1)], ["211", "221"]);
}

#[test]
fn an_approval_covers_one_revision_and_a_new_target_gets_that() {
    let mut fleet =
        Model::new(vec![stage(0, 0), Stage { needs_approval: true, ..stage(1, 0) }], &[1, 1]);
    assert_eq!(fleet.run(9), "1-");
    fleet.approve();
    assert_eq!(fleet.run(9), "11");
    fleet.commit();
    fleet.run(9);
    let stale = fleet.stored[1].approval.clone();
    fleet.commit();
    fleet.run(9);
    fleet.approved.extend(stale);
    fleet.members.push(Member { stage: 1, ..Member::default() });
    assert_eq!(fleet.run(9), "311");
}

#[test]
fn a_soak_ends_only_once_this_process_has_seen_its_targets_healthy() {
    let mut fleet = Model::new(vec![stage(0, 10), stage(1, 0)], &[1, 1]);
    fleet.run(5);
    (fleet.second, fleet.is_unchecked) = (1000, true);
    assert_eq!(fleet.run(5), "1-");
    fleet.is_unchecked = false;
    assert_eq!(fleet.run(1), "11");
}

#[test]
fn follow_ups_within_one_soak_reach_the_first_stage_at_once() {
    let mut fleet = Model::new(vec![stage(0, 1800), stage(1, 0)], &[1, 1]);
    for expected in ["1-", "2-", "3-", "4-"] {
        assert_eq!(fleet.run(60), expected);
        fleet.commit();
    }
}

fn random_fleet(rng: &mut Rng) -> Model {
    let count = rng.usize(1..5);
    let mut random = |name| Stage {
        max_parallel: rng.usize(1..5),
        max_unavailable: rng.usize(0..2),
        ..stage(name, rng.u64(0..15))
    };
    let stages = Vec::from_iter((0..count).map(&mut random));
    Model::new(stages, &Vec::from_iter((0..count).map(|_| rng.usize(1..6))))
}

#[test]
fn no_stage_is_skipped_no_soak_is_shortened_and_no_approval_is_passed_over() {
    let mut entries = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut fleet = random_fleet(&mut rng);
        fleet.stages.iter_mut().for_each(|it| it.needs_approval = rng.u8(..4) == 0);
        // What was seen from outside: by stage and rollout, since when enough were healthy, and what has lasted a soak.
        let (mut since, mut proven, mut shown) =
            (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        let commits = rng.u32(2..40);
        for _ in 0..400 {
            if rng.u32(..commits) == 0 {
                let next = fleet.commit();
                fleet.bad.extend((rng.u8(..4) == 0).then_some(next));
            }
            if rng.u8(..60) == 0 {
                let index = rng.usize(..fleet.members.len());
                fleet.members[index].down_until = fleet.second + rng.i64(2..20);
            }
            if rng.u8(..8) == 0 {
                fleet.approve();
                shown.extend(
                    fleet
                        .stored
                        .iter()
                        .enumerate()
                        .filter(|it| it.1.approval.is_some())
                        .map(|(at, it)| (at, it.next.clone().unwrap())),
                );
            }
            fleet.second += 1;
            for (at, stage) in fleet.stages.iter().enumerate() {
                let members = Vec::from_iter(fleet.members.iter().filter(|it| it.stage == at));
                let healthy = members
                    .iter()
                    .filter(|it| matches!(fleet.state(it), State::Healthy { .. }))
                    .count();
                let shared = members[0]
                    .rollout
                    .filter(|first| members.iter().all(|it| it.rollout == Some(*first)));
                let good = shared
                    .filter(|_| healthy > 0 && members.len() - healthy <= stage.max_unavailable);
                since.retain(|(of, rollout), _| *of != at || Some(*rollout) == good);
                let lasted = |rollout: &u32| {
                    fleet.second - *since.entry((at, *rollout)).or_insert(fleet.second)
                        >= stage.soak.as_secs() as i64
                };
                proven.extend(good.filter(lasted).map(|rollout| (at, rollout)));
            }
            fleet.second -= 1;
            let before = fleet.members.clone();
            // The process dies between the status and some of the members.
            fleet.step(|| (rng.u8(..10) > 0).then(|| rng.i64(1..6)));
            for (was, is) in
                before.iter().zip(&fleet.members).filter(|(was, is)| was.rollout != is.rollout)
            {
                let (at, rollout) = (is.stage, is.rollout.unwrap());
                assert!(was.rollout < is.rollout, "seed {seed}: a target went back");
                assert!(
                    (0..at).all(|earlier| proven.contains(&(earlier, rollout))),
                    "seed {seed}: {rollout} entered {at} early"
                );
                assert!(
                    !fleet.stages[at].needs_approval || shown.contains(&(at, rollout.to_string())),
                    "seed {seed}: unapproved"
                );
                entries += usize::from(at > 0);
            }
            for (at, stage) in fleet.stages.iter().enumerate() {
                let is_changing = |it: &&Member| {
                    it.stage == at && it.down_until == 0 && fleet.state(it) == State::Progressing
                };
                assert!(
                    fleet.members.iter().filter(is_changing).count() <= stage.max_parallel,
                    "seed {seed}: too many at once"
                );
            }
        }
    }
    assert!(entries > 3000, "only {entries} targets of later stages were updated");
}

#[test]
fn frequent_commits_starve_no_stage_and_the_last_one_reaches_all() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut fleet = random_fleet(&mut rng);
        // Twice its soak, and twice the five seconds for each of its five members in turn.
        let most: i64 = fleet.stages.iter().map(|it| 2 * it.soak.as_secs() as i64 + 60).sum();
        let (gap, mut made) = (rng.i64(1..8), vec![0]);
        while fleet.second < 4 * most {
            if fleet.second % gap == 0 {
                fleet.commit();
                made.push(fleet.second);
            }
            fleet.step(|| Some(rng.i64(1..6)));
            let oldest = fleet
                .members
                .iter()
                .map(|it| it.rollout.map_or(0, |it| made[it as usize - 1]))
                .min()
                .unwrap();
            assert!(
                fleet.second - oldest <= 2 * most,
                "seed {seed}: a target is {} s behind",
                fleet.second - oldest
            );
        }
        fleet.run(most);
        assert!(
            fleet.members.iter().all(|it| it.rollout.unwrap().to_string() == fleet.newest),
            "seed {seed}"
        );
    }
}
