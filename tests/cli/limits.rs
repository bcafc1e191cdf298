//! Input beyond a limit is refused without the memory that it asks for.

use crate::containers::{mcap, messages, zstd};
use crate::support::{CAMCHAIN, Scratch, image_path};

/// Less than any of these inputs would take. Unlike `-v`, it does not count the address space that threads reserve.
const MEMORY_CAP: &str = "ulimit -d 700000";

#[test]
fn documents_that_are_too_large_or_too_deep() {
    let scratch = Scratch::new();
    std::fs::File::create(scratch.path("huge.yaml")).unwrap().set_len(20 << 30).unwrap();
    scratch.write("deep.json", "{\"a\":".repeat(100_000));
    scratch.write("deep.yaml", "- ".repeat(100_000));
    let doubling = (1..60).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    scratch.write("aliases.yaml", format!("a0: &a0 [1]\n{}", doubling.collect::<String>()));
    let (_, second) = CAMCHAIN.split_once("cam1").unwrap();
    scratch.write("many.yaml", (2..9).fold(CAMCHAIN.to_owned(), |chain, camera| format!("{chain}cam{camera}{second}")));
    for (file, words) in [
        ("huge.yaml", "8 MiB"),
        ("deep.json", "YAML"),
        ("deep.yaml", "YAML"),
        ("aliases.yaml", "YAML"),
        ("many.yaml", "9 cameras"),
    ] {
        scratch.limited(MEMORY_CAP, &format!("check {file}")).refused(&[file, words]);
    }
}

#[test]
fn images_and_tables_that_are_too_large() {
    let scratch = Scratch::simulated("");
    let run = |more| scratch.limited(MEMORY_CAP, &format!("run folder --out out --backend cpu {more}"));
    std::fs::File::create(scratch.path("huge.tum")).unwrap().set_len(20 << 30).unwrap();
    run("--truth huge.tum").refused(&["huge.tum", "1024 MiB"]);
    for header in ["P5 20000 100 255 ", "P6 16000 16000 65535 "] {
        scratch.write(&image_path(0, 0), header);
        run("").refused(&[&image_path(0, 0), "limit"]);
    }
}

#[test]
fn messages_and_chunks_that_are_too_large() {
    let scratch = Scratch::simulated("");
    let run = |bag| scratch.limited(MEMORY_CAP, &format!("run {bag} --out out --backend cpu"));
    let mut all = messages(&scratch);

    let (magic, message_opcode) = (mcap::MAGIC, mcap::records::op::MESSAGE);
    scratch.write("record.mcap", [magic, &[message_opcode], &(1u64 << 40).to_le_bytes(), &[0; 100]].concat());
    run("record.mcap").refused(&["record.mcap", "256 MiB"]);

    let mut bytes = mcap(&all);
    let index = &mcap::Summary::read(&bytes).unwrap().unwrap().chunk_indexes[0];
    let sizes = [index.compressed_size, index.uncompressed_size].map(u64::to_le_bytes).concat();
    let at = bytes.windows(16).rposition(|window| window == sizes).unwrap();
    bytes[at + 8..at + 16].copy_from_slice(&(1u64 << 40).to_le_bytes());
    scratch.write("chunk.mcap", bytes);
    run("chunk.mcap").refused(&["chunk.mcap", "256 MiB"]);

    // Frames of zstd may follow each other, so this is 4 GiB of zeros.
    all[0].data = zstd(&[0; 1 << 20]).repeat(4096);
    scratch.write("expands.mcap", mcap(&all));
    run("expands.mcap").refused(&["/tf_static", "256 MiB"]);
}
