//! `holdfast build` beside `kustomize build`, on the kustomizations of `KUSTOMIZE_CORPUS`.
//!
//! Each folder in that one has a file `CASES.txt`, with the path of a kustomization on each line.

use std::path::PathBuf;

use crate::rig::timed;
use crate::support::{Run, holdfast, tool};
use crate::target::at_least;

/// The type of an ELF file that may be loaded at any address.
const POSITION_INDEPENDENT: [u8; 2] = [3, 0];

pub fn run() {
    let Some(corpus) = std::env::var_os("KUSTOMIZE_CORPUS") else {
        return println!("| Building the corpus | not measured: KUSTOMIZE_CORPUS is not set |");
    };
    let binary = std::fs::read(env!("CARGO_BIN_EXE_holdfast")).unwrap();
    assert_eq!(binary[16..18], POSITION_INDEPENDENT, "the binary has a fixed address");
    let mut cases = Vec::<PathBuf>::new();
    for folder in std::fs::read_dir(corpus).unwrap().map(|entry| entry.unwrap().path()) {
        let listed = std::fs::read_to_string(folder.join("CASES.txt")).unwrap_or_default();
        cases.extend(listed.lines().map(|line| folder.join(line)));
    }
    let times = cases.iter().map(|case| {
        let (mut theirs, mut ours) = (tool("kustomize"), holdfast());
        theirs.args(["build", "--load-restrictor", "LoadRestrictionsNone"]).arg(case);
        ours.arg("build").arg(case);
        [theirs, ours].map(|mut command| timed(|| drop(command.ok())))
    });
    let times = Vec::from_iter(times);
    let [theirs, ours] = [0, 1].map(|side| times.iter().map(|it| it[side]).sum::<f64>());
    println!(
        "| Building {} kustomizations | {ours:.2} s; kustomize's {theirs:.1} s are {} times that, and {:.1} times in the worst case |",
        cases.len(),
        at_least(theirs / ours, 15.0),
        times.iter().map(|[theirs, ours]| theirs / ours).fold(f64::MAX, f64::min)
    );
}
