//! How `holdfast build` scales with the number of objects, beside kustomize if that is on PATH.
//! It fails if the time per object at 20,000 is over twice that at 2,000, or if the lead over
//! kustomize at 2,000 is under fifty.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::ensure;

/// A ConfigMap and a Deployment that names it, so that references have to be followed.
fn pair(n: usize) -> String {
    format!(
        "---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings-{n}
data:
  key: value
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{n}
spec:
  template:
    spec:
      containers:
      - name: app
        image: app:1
        envFrom:
        - configMapRef:
            name: settings-{n}
"
    )
}

/// The shortest time of several runs in seconds, and the output.
fn time(program: &str, folder: &Path, runs: usize) -> anyhow::Result<(f64, Vec<u8>)> {
    let mut best = (f64::INFINITY, Vec::new());
    for _ in 0..runs {
        let started = Instant::now();
        let output = Command::new(program).arg("build").arg(folder).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        best = (best.0.min(started.elapsed().as_secs_f64()), output.stdout);
    }
    Ok(best)
}

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(
        folder.join("kustomization.yaml"),
        "namePrefix: p-\nnamespace: apps\nresources: [objects.yaml]\n",
    )?;
    let has_kustomize = Command::new("kustomize").arg("version").output().is_ok();
    let mut previous = f64::INFINITY;
    for objects in [200, 2_000, 20_000] {
        fs::write(folder.join("objects.yaml"), (0..objects / 2).map(pair).collect::<String>())?;
        let (seconds, output) = time(env!("CARGO_BIN_EXE_holdfast"), folder, 9)?;
        let each = seconds / objects as f64;
        println!("{objects:>6} objects: {:7.1} ms, {:.1} µs each", seconds * 1e3, each * 1e6);
        ensure!(each < 2.0 * previous, "the time per object has more than doubled");
        previous = each;
        if has_kustomize && objects <= 2_000 {
            let (theirs, expected) = time("kustomize", folder, 1)?;
            println!(
                "     kustomize: {:7.1} ms, {:.0} times as long",
                theirs * 1e3,
                theirs / seconds
            );
            ensure!(output == expected, "the outputs differ");
            ensure!(objects < 2_000 || theirs > 50.0 * seconds, "the lead is under fifty");
        }
    }
    Ok(())
}
