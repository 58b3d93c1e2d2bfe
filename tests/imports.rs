//! Dependencies point one way: a module imports only from those declared before it in `src/lib.rs`.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// The modules that decide, and so have no I/O, no async and no clock.
const PURE: [&str; 7] =
    ["manifest", "version", "health", "schedule", "changeset", "rollout", "node_upgrade"];

/// The path below `src` and the code of each file, except its comments and tests.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::WalkBuilder::new(&root)
        .standard_filters(false)
        .build()
        .map(|it| it.unwrap().into_path());
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs")
    };
    let read = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code: Vec<_> =
            code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.strip_prefix(&root).unwrap().into(), code.join("\n"))
    };
    files.filter(is_code).map(read).collect()
}

/// The modules from the crate's root down to a file.
fn module_of(file: &Path) -> Vec<String> {
    let parts = file.with_extension("");
    parts
        .iter()
        .map(|part| part.to_str().unwrap().to_owned())
        .filter(|part| part != "mod")
        .collect()
}

/// Each path that a file names through `crate` or `super`, from the crate's root.
fn imports(file: &Path, code: &str) -> Vec<Vec<String>> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\b(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{(?u:[^;])*\})").unwrap()
    });
    static FIRST_OF_EACH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[{,]\s*(\w+)").unwrap());
    let mut found = Vec::new();
    for (_, [root, middle, last]) in PATH.captures_iter(code).map(|it| it.extract()) {
        let mut base = module_of(file);
        base.truncate(if root == "crate::" {
            0
        } else {
            base.len().saturating_sub(root.matches("super").count())
        });
        base.extend(middle.split_terminator("::").map(String::from));
        let group = format!("{{{last}");
        let names = FIRST_OF_EACH.captures_iter(&group).map(|it| it[1].to_owned());
        found.extend(names.map(|name| [base.clone(), vec![name]].concat()));
    }
    found
}

#[test]
fn a_module_imports_only_from_those_declared_before_it() {
    let sources = sources();
    let (_, lib) = sources.iter().find(|(file, _)| file == Path::new("lib.rs")).unwrap();
    let order: Vec<_> =
        lib.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    let rank = |module: &str| order.iter().position(|it| *it == module);
    let mut checked = 0;
    for (file, code) in &sources {
        for import in imports(file, code) {
            assert!(
                rank(&import[0]) <= rank(&module_of(file)[0]),
                "{} imports {}",
                file.display(),
                import.join("::")
            );
            checked += 1;
        }
    }
    assert!(checked > 1000, "only {checked} imports were found");
}

#[test]
fn no_two_folders_of_a_module_import_each_other() {
    let sources = sources();
    let folders: BTreeSet<_> = sources
        .iter()
        .filter(|(file, _)| file.ends_with("mod.rs"))
        .map(|it| module_of(&it.0))
        .collect();
    let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
    for (file, code) in &sources {
        let ours = module_of(file);
        for theirs in imports(file, code) {
            let depth = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count() + 1;
            let [ours, theirs] = [&ours, &theirs].map(|it| folders.get(it.get(..depth)?));
            if let Some((ours, theirs)) = ours.zip(theirs) {
                uses.entry(ours).or_default().insert(theirs);
            }
        }
    }
    assert!(!uses.is_empty());
    // What imports nothing that is left is in no circle.
    while let Some(free) =
        uses.iter().find(|(_, used)| used.iter().all(|it| !uses.contains_key(it))).map(|it| *it.0)
    {
        uses.remove(free);
    }
    assert!(uses.is_empty(), "{uses:#?}");
}

#[test]
fn only_run_and_install_import_the_controller() {
    let is_user = |(file, code): &(PathBuf, String)| {
        !file.starts_with("controller")
            && imports(file, code).iter().any(|it| it[0] == "controller")
    };
    let users: BTreeSet<_> = sources().into_iter().filter(is_user).map(|it| it.0).collect();
    assert_eq!(users, ["cli/install.rs", "cli/run.rs"].map(PathBuf::from).into());
}

#[test]
fn the_pure_modules_have_no_io_and_no_clock() {
    let impure = Regex::new(r"\basync\b|tokio::|std::(fs|net|process)|Utc::now").unwrap();
    for (file, code) in
        sources().iter().filter(|(file, _)| PURE.iter().any(|it| file.starts_with(it)))
    {
        assert_eq!(impure.find(code).map(|it| it.as_str()), None, "{}", file.display());
    }
}
