//! Arithmetic on the clean, relative paths of a tree.

/// `name` inside `folder`.
pub fn child(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The folder of a path, and its last name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// `relative` as seen from `folder`, without `.` and with `..` only where it climbs above the root.
pub fn join(folder: &str, relative: &str) -> String {
    let mut names = Vec::new();
    for name in folder.split('/').chain(relative.split('/')) {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.join("/")
}

/// The way from one folder to a path.
pub fn relative(from: &str, to: &str) -> String {
    let names = |path| str::split(path, '/').filter(|name| !name.is_empty());
    let shared = names(from).zip(names(to)).take_while(|(a, b)| a == b).count();
    let up = names(from).skip(shared).map(|_| "..");
    up.chain(names(to).skip(shared)).collect::<Vec<_>>().join("/")
}
