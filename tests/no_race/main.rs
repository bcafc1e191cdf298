//! No attempt at a race in `attempts.rs` compiles, and each fails for its own reason.
//!
//! The claim is about code within the crate, so the attempts are checked in a small crate that has `src/cuda` as a
//! module. That crate has nothing else but the error type, which also shows that `src/cuda` needs no more.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const ATTEMPTS: &str = include_str!("attempts.rs");
/// Those of `src/cuda`.
const DEPENDENCIES: [&str; 6] = ["bytemuck", "cudarc", "libloading", "rand", "rand_pcg", "thiserror"];

/// The error that a line must give, if it is an attempt.
fn expected_code(line: &str) -> Option<&str> {
    line.rsplit_once("; // ").or(line.rsplit_once("} // ")).map(|(_, code)| code).filter(|code| code.starts_with("E0"))
}

fn create_crate() -> PathBuf {
    let (project, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), Path::new(env!("CARGO_TARGET_TMPDIR")).join("no_race"));
    let manifest = fs::read_to_string(project.join("Cargo.toml")).unwrap();
    let entry = |name| manifest.lines().find(|line| line.starts_with(&format!("{name} ="))).unwrap();
    let manifest = format!(
        "[package]\nname = 'no_race'\nedition = '2024'\n[workspace]\n[features]\ncli = []\n[dependencies]\n{}\n",
        DEPENDENCIES.map(entry).join("\n")
    );
    let [cuda, error] = ["src/cuda/mod.rs", "src/error.rs"].map(|file| project.join(file));
    let root = format!(
        "#[path = {cuda:?}] mod cuda; #[path = {error:?}] mod error; use error::{{Error, Result}}; mod attempts;"
    );
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::copy(project.join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("src/lib.rs"), root).unwrap();
    folder
}

/// The compiler's errors, with every attempt left out but the one on this line.
fn errors(folder: &Path, kept_line: Option<usize>) -> Vec<Value> {
    let is_kept = |line, number| expected_code(line).is_none() || Some(number) == kept_line;
    let lines = ATTEMPTS.lines().zip(1..).map(|(line, number)| if is_kept(line, number) { line } else { "" });
    fs::write(folder.join("src/attempts.rs"), lines.collect::<Vec<_>>().join("\n")).unwrap();
    let arguments = ["check", "--offline", "--all-features", "--target-dir=target", "--message-format=json"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(folder).output().unwrap();
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let errors: Vec<_> =
        messages.map(|entry| entry.unwrap()["message"].take()).filter(|message| message["level"] == "error").collect();
    assert_eq!(output.status.success(), errors.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    errors
}

fn rendered(errors: &[Value]) -> String {
    errors.iter().filter_map(|error| error["rendered"].as_str()).collect()
}

#[test]
fn each_attempt_fails_to_compile_for_its_own_reason() {
    let folder = create_crate();
    let without_attempts = errors(&folder, None);
    assert!(without_attempts.is_empty(), "{}", rendered(&without_attempts));

    let attempts: Vec<_> =
        ATTEMPTS.lines().zip(1..).filter_map(|(line, at)| Some((expected_code(line)?, at))).collect();
    assert!(!attempts.is_empty());
    let mut wrong = String::new();
    for (code, line) in attempts {
        let errors = errors(&folder, Some(line));
        let is_there = |span: &Value| span["file_name"] == "src/attempts.rs" && span["line_start"] == line;
        let is_expected =
            |error: &Value| error["code"]["code"] == code && error["spans"].as_array().unwrap().iter().any(is_there);
        if !errors.iter().any(is_expected) {
            wrong += &format!("line {line} of attempts.rs does not give {code}\n{}", rendered(&errors));
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
