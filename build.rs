//! Links the binary at a fixed address on glibc Linux, as Go links kustomize and Flux. Otherwise
//! the loader relocates 2 MiB of tables at each start, which takes longer than a small build.
//! Libraries, heap and stack are still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name: &str| std::env::var(format!("CARGO_CFG_{name}")).unwrap_or_default();
    let is_dynamic = !setting("TARGET_FEATURE").contains("crt-static");
    if setting("TARGET_OS") == "linux" && setting("TARGET_ENV") == "gnu" && is_dynamic {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
