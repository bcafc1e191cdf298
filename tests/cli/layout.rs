//! The modules import each other in one direction, which `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each may use only those before it.
const LAYERS: [&str; 27] = [
    "error",
    "settings",
    "warning",
    "cache",
    "worker_pool",
    "geometry",
    "text",
    "image",
    "rig",
    "imu",
    "messages",
    "cuda",
    "video",
    "frontend",
    "estimator",
    "odometry",
    "map",
    "calibration",
    "recording",
    "pipeline",
    "player",
    "vis",
    "sim",
    "selftest",
    "cli",
    "node",
    "bin",
];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        _ if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "testing") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

/// A file without its comments and its tests.
fn code(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The first name of a path, or of each path in a group.
fn first_names(path: &str) -> Vec<&str> {
    fn first(path: &str) -> &str {
        path.trim_start().split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
    }
    match path.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(first).collect(),
        None => vec![first(path)],
    }
}

/// For each top-level module, those that it uses: by their names, or through what the crate's root exports.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = code(&root.join("lib.rs"));
    let exports = library.split("pub use ").skip(1).filter_map(|export| export.split_once("::"));
    let exports = exports.filter(|(module, _)| *module != "crate");
    let owners: BTreeMap<_, _> =
        exports.flat_map(|(module, items)| first_names(items).into_iter().map(move |item| (item, module))).collect();
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for path in sources(root.clone()).iter().filter(|path| !path.ends_with("lib.rs")) {
        let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let code = code(path);
        let names = code.split("crate::").skip(1).flat_map(first_names).chain(code.contains("clap").then_some("clap"));
        let used = names.map(|name| *owners.get(name).unwrap_or(&name)).filter(|used| !used.is_empty());
        imports.entry(module.into()).or_default().extend(used.map(String::from));
    }
    imports
}

#[test]
fn no_module_imports_a_later_one() {
    let layer = |module: &str| LAYERS.iter().position(|known| *known == module);
    let imports = imports();
    assert!(imports["pipeline"].contains("odometry"), "an import through the root was missed");
    for (module, used) in &imports {
        let own = layer(module).unwrap_or_else(|| panic!("give {module} a place among the layers"));
        let later: Vec<_> = used.iter().filter(|used| layer(used) > Some(own)).collect();
        assert!(later.is_empty(), "{module} imports {later:?}");
    }
}

#[test]
fn recordings_know_no_tracker_and_cuda_knows_no_vision() {
    let imports = imports();
    let above_reading = ["cuda", "frontend", "estimator", "odometry", "clap"];
    assert_eq!(above_reading.iter().find(|module| imports["recording"].contains(**module)), None);
    assert_eq!(Vec::from_iter(imports["cuda"].iter().filter(|module| *module != "cuda")), ["error"]);
}
