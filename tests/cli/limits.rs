//! Input beyond a limit is refused without the memory that it asks for.

use crate::containers::{mcap, mcap_with, messages, zstd};
use crate::support::{CAMCHAIN, MEMORY_CAP, Scratch, image_path};

#[test]
fn documents_that_are_too_large_or_too_deep() {
    let scratch = Scratch::new();
    std::fs::File::create(scratch.path("huge.yaml")).unwrap().set_len(20 << 30).unwrap();
    scratch.write("deep.json", "{\"a\":".repeat(100_000));
    scratch.write("deep.yaml", "- ".repeat(100_000));
    scratch.write("deep.xml", "<a>".repeat(100_000));
    let doubling = (1..60).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    scratch.write("aliases.yaml", format!("a0: &a0 [1]\n{}", doubling.collect::<String>()));
    let (_, second) = CAMCHAIN.split_once("cam1").unwrap();
    scratch.write("many.yaml", (2..9).fold(CAMCHAIN.to_owned(), |chain, camera| format!("{chain}cam{camera}{second}")));
    for (file, words) in [
        ("huge.yaml", "8 MiB"),
        ("deep.json", "YAML"),
        ("deep.yaml", "YAML"),
        ("deep.xml", "32 deep"),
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
    // Reading either up to the limit would take more memory than this.
    for (header, mib, words) in [("P5 320 240 255 ", 300, "256 MiB"), ("P5 20000 12000 255 ", 240, "20000x12000")] {
        scratch.write(&image_path(0, 0), header);
        std::fs::File::options().write(true).open(scratch.path(image_path(0, 0))).unwrap().set_len(mib << 20).unwrap();
        scratch.limited("ulimit -d 220000", "run folder --out out --backend cpu").refused(&[&image_path(0, 0), words]);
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

#[test]
fn strings_that_claim_more_than_their_mcap_record_holds() {
    let scratch = Scratch::new();
    scratch.rigodom("simulate bag --bag --pairs 1 --size 128x96 --frames 3").ok();
    let (clean, all) = (scratch.track("bag"), messages(&scratch));
    let run = |bytes: &[u8]| {
        scratch.write("damaged.mcap", bytes);
        scratch.limited(MEMORY_CAP, "run damaged.mcap --out out --backend cpu")
    };
    let assert_clean = |bytes: &[u8]| {
        let outcome = run(bytes).ok();
        assert_eq!(scratch.read("out/trajectory.tum"), clean);
        outcome
    };
    // The file with the length of the first copy of a string set to 4 GiB, and the same for the last copy.
    let damaged = |options: mcap::WriteOptions, text: &str| {
        let whole = mcap_with(options.library("recorder"), &all);
        let field = [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
        let places: Vec<_> = (0..whole.len()).filter(|&at| whole[at..].starts_with(&field)).collect();
        [places[0], places[places.len() - 1]].map(|at| [&whole[..at], &[0xFF; 4], &whole[at + 4..]].concat())
    };
    let plain = || mcap::WriteOptions::new().compression(None);
    let without_index = |bytes: &[u8]| bytes[..bytes.len() - 1].to_vec();

    for text in [&all[0].kind, "ros2msg", &all[0].topic, "cdr", "offered_qos_profiles", "- depth: 10"] {
        let [in_chunk, in_summary] = damaged(plain(), text);
        assert_clean(&in_chunk);
        run(&without_index(&in_chunk)).refused(&["damaged.mcap"]).said("is cut off");
        assert_clean(&in_summary).said("is cut off");
    }
    let [_, in_chunk_index] = damaged(mcap::WriteOptions::new(), "zstd");
    assert_clean(&in_chunk_index).said("is cut off");
    let [in_header, _] = damaged(plain(), "recorder");
    assert_clean(&without_index(&in_header));
}
